"""Mixing the samples of a batch."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from typing import Literal, NamedTuple

import numpy as np

from pixelmill.transforms.backends import cpu
from pixelmill.transforms.backends.torch import run as torch_backend
from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.params import ClassCount, Late, Positive, Probability
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import UNKNOWN, Array, Spec
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.columns import finish, spec_of
from pixelmill.transforms.ops.bases.batch import BatchOp
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.ops.labels import one_hot
from pixelmill.transforms.program.device_images import DeviceImages
from pixelmill.transforms.program.images import Images

# Rows are blended about this many values at a time, which stay in the cache.
_BLOCK = 1 << 16


class Mix(NamedTuple):
    """A draw: each sample keeps `share` of itself, and takes the rest from its partner.

    With a `box` (top, bottom, left, right) that part is pasted. Without, images are blended.
    """

    share: float
    box: tuple[int, int, int, int] | None = None


@dataclass(frozen=True)
class Mixing(BatchOp):
    """What MixUp and CutMix share. They differ only in `_draw`."""

    _: KW_ONLY
    alpha: Positive = 1.0
    num_classes: ClassCount | None = None
    labels_getter: str = "default"
    pairing: Late[Literal["previous", "reverse"]] = "previous"

    _works_on_tensors = True
    _drawing_method = "_draw"

    def _draw(self, height: int, width: int, rng: Rng) -> Mix:
        """Return the mix for a batch of images of this size."""
        raise NotImplementedError

    def output_spec(self, spec: Spec) -> Spec:
        spec.as_image()
        if spec.dtype == "bool":
            raise SpecError("cannot mix bools; cast them first")
        return spec

    @property
    def argument_columns(self) -> tuple[str, ...]:
        return "image", self._label

    @property
    def _label(self) -> str:
        return "label" if self.labels_getter == "default" else self.labels_getter

    def _mixed(self, holder: Schema | Batch) -> list[str]:
        return [name for name in holder.subjects() if name != self._label]

    def _require_label(self, columns: Collection[str]) -> None:
        if self._label not in columns:
            raise SpecError(
                f"there is no {self._label!r} column among {list(columns)}. "
                "Name the column of labels with labels_getter."
            )

    def _label_spec(self, spec: Spec) -> Spec:
        if spec.dtype in ("text", "encoded") or len(spec.shape or ()) > 1:
            raise SpecError(f"a label must be a class number or a vector of shares; got {spec}")
        if spec.shape == () and self.num_classes is None:
            raise SpecError("needs num_classes, since the labels are class numbers")
        length = spec.shape[0] if spec.shape else None
        if length and self.num_classes not in (None, length):
            raise SpecError(f"num_classes is {self.num_classes}, but a label has {length} shares")
        return Spec((self.num_classes or length,), "float32")

    def _infer_columns(self, schema: Schema) -> Schema:
        schema.refuse_annotations("mixes whole images and their class labels")
        specs = {name: self.output_spec(schema.columns[name]) for name in self._mixed(schema)}
        if not schema.partial:
            self._require_label(schema.columns)
        label = self._label_spec(schema.columns.get(self._label, UNKNOWN))
        return schema.update({**specs, self._label: label})

    def _shares(self, batch: Batch) -> Array:
        """Return a batch's labels as new float32 rows of class shares."""
        self._require_label(batch.columns)
        labels = np.asarray(finish(batch.columns[self._label], stacked=True))
        self._label_spec(spec_of(labels[0]))
        if labels.ndim == 1:
            return one_hot(labels, self.num_classes or 0, np.float32)
        return labels.astype(np.float32)

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        Schema(dict.fromkeys(batch.columns, UNKNOWN), batch.roles).refuse_annotations("mixes")
        shares = self._shares(batch)
        columns = [batch.images(name, self._bare_layout) for name in self._mixed(batch)]
        self._apply(columns, shares, rng)
        batch.columns[self._label] = shares

    def _apply(self, columns: list[Images], shares: Array, rng: Rng) -> None:
        """Draw a mix, and apply it to the images and to the labels' shares in place."""
        mix, reverse = self._draw_for(columns, rng), self.pairing == "reverse"
        for images in columns:
            if isinstance(images, DeviceImages):
                torch_backend.mix(images, *mix, reverse)
                continue
            with rows_to_write(images) as rows:
                mix_rows(rows, mix, reverse)
        mix_rows(shares, Mix(mix.share), reverse)

    def _draw_for(self, columns: list[Images], rng: Rng) -> Mix:
        mix = self._draw(columns[0].height, columns[0].width, rng)
        if mix.box and len({(images.height, images.width) for images in columns}) > 1:
            raise SpecError("pastes one box into all the images of a sample; give them one size")
        return mix


@contextmanager
def rows_to_write(images: Images) -> Iterator[Array]:
    """Lend images as (samples, frames, H, W, C) pixels, which then become their own."""
    pixels = cpu.pixels_of(images)
    pixels = pixels if images.owned else pixels.copy(order="K")
    yield pixels.reshape(images.count, -1, *pixels.shape[1:])
    cpu.replace_pixels(images, pixels)


@register("MixUp")
class MixUp(Mixing):
    """Blend each image of a batch with another, and their labels alike.

    Put it after `batch`. It computes `share * x + (1 - share) * partner`, with one share for the
    batch. Labels become float32 of shape (N, num_classes). Images keep their dtype: whole numbers
    are rounded.

    Args:
        alpha: The share is drawn from Beta(alpha, alpha). A small alpha mixes little.
        num_classes: The number of classes. It is needed if the labels are class numbers.
        labels_getter: The name of the column of labels. "default" is `label`.
        pairing: "previous" pairs each sample with the one before it. "reverse" pairs the first with
            the last and so on, as timm does.

    Example:
        >>> data = ds.ImageFolder("photos").map([T.Decode(), T.CenterCrop(32)]).batch(4)
        >>> next(iter(ds.Loader(data.map(T.MixUp(alpha=0.2, num_classes=3)))))["label"].shape
        (4, 3)
    """

    def _draw(self, height: int, width: int, rng: Rng) -> Mix:
        return Mix(rng.beta(self.alpha, self.alpha))


@register("CutMix")
class CutMix(Mixing):
    """Paste into each image of a batch a random box of another, and mix their labels by area.

    Put it after `batch`. Labels become float32 of shape (N, num_classes).

    Args:
        alpha: The share of the image that stays is drawn from Beta(alpha, alpha).
        num_classes: The number of classes. It is needed if the labels are class numbers.
        labels_getter: The name of the column of labels. "default" is `label`.
        pairing: "previous" pairs each sample with the one before it. "reverse" pairs the first with
            the last and so on, as timm does.
        is_hwc: Whether a bare array is (H, W, C), or else (C, H, W). It is ignored when earlier
            steps have settled the layout.
        p: The chance that a batch is mixed.

    Example:
        >>> either = T.RandomChoice([T.CutMix(num_classes=3), T.MixUp(num_classes=3)])
        >>> data = ds.ImageFolder("photos").map([T.Decode(), T.CenterCrop(32)]).batch(4)
        >>> next(iter(ds.Loader(data.map(either))))["label"].shape
        (4, 3)
    """

    _: KW_ONLY
    is_hwc: bool = True
    p: Probability = 1.0

    def _draw(self, height: int, width: int, rng: Rng) -> Mix:
        if self.p < 1 and rng.random() >= self.p:
            return Mix(1.0, (0, 0, 0, 0))
        reach = math.sqrt(1 - rng.beta(self.alpha, self.alpha)) / 2
        y, x = rng.integers(height), rng.integers(width)
        top, bottom = max(y - int(reach * height), 0), min(y + int(reach * height), height)
        left, right = max(x - int(reach * width), 0), min(x + int(reach * width), width)
        share = 1 - (bottom - top) * (right - left) / (height * width)
        return Mix(share, (top, bottom, left, right))


def mix_rows(images: Array, mix: Mix, reverse: bool) -> None:
    """Mix (samples, frames, H, W, C) in place. Without a box, the axes do not matter."""
    if mix.box is None:
        (_blend_reversed if reverse else _blend)(images, mix.share)
        return
    top, bottom, left, right = mix.box
    boxes = images[:, :, top:bottom, left:right]
    boxes[...] = boxes[::-1].copy() if reverse else np.roll(boxes, 1, axis=0)


def _blend_reversed(rows: Array, share: float) -> None:
    """Blend each row with the one as far from the other end, in place."""
    for first in range(len(rows) // 2):
        _blend(rows[first :: len(rows) - 1 - 2 * first][:2], share)


def _blend(rows: Array, share: float) -> None:
    """Blend each row with the one before it, in place."""
    real = np.result_type(rows.dtype, np.float32).type
    step = max(_BLOCK // rows[0].size, 1)
    carried = rows[-1] * real(1 - share)
    for start in range(0, len(rows), step):
        block = rows[start : start + step]
        mixed, given = block * real(share), block * real(1 - share)
        mixed[0] += carried
        mixed[1:] += given[:-1]
        carried = given[-1]
        block[...] = mixed if rows.dtype.kind == "f" else np.rint(mixed, out=mixed)

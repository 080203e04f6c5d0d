"""`show`: a picture of a dataset, a batch or a sample."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image

from pixelmill import dataset as ds
from pixelmill import transforms as T
from pixelmill.chains import on_cpu
from pixelmill.dataset.adapters.wrappers import unwrapped
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.loader.fetcher import Fetcher
from pixelmill.drawing import Tile, tile, with_annotations
from pixelmill.inputs import PathLike, open_data
from pixelmill.labels import class_names
from pixelmill.scanning import Mode
from pixelmill.sheets import (
    apart,
    described,
    even_steps,
    frames_of,
    heading_of,
    in_rows,
    rows_in,
    save_sheet,
    sheet_file,
)
from pixelmill.transforms.codecs import is_pillow
from pixelmill.transforms.codecs.files import ENCODED_TYPES
from pixelmill.transforms.core.errors import brief
from pixelmill.transforms.core.params import PositiveInt, argument
from pixelmill.transforms.core.roles import CORNERS, USUAL_ROLES, Roles
from pixelmill.units import restored, unit_changes_in

_IN_A_ROW, _SIDE = 4, 320
_CHANNELS = (1, 3, 4)
_MOST_ERRORS = 100


def show(
    data: Any,
    output: PathLike | None = None,
    *,
    samples: int = 12,
    mode: Mode = "rgb",
    seed: int = 0,
    force: bool = False,
    like: ds.Dataset | ds.Loader | T.Operation | None = None,
) -> Image.Image:
    """Draw a dataset, a batch or a sample, with its annotations, class names and captions.

    A dataset knows its class names and its normalisation, which is undone. For a batch or a sample,
    pass the dataset as `like`. Without it, values other than uint8 are stretched to fit.

    Args:
        data: A dataset, random or not, or a path that the `pixelmill` command takes. A `Loader`,
            or what `to_torch` or `to_accelerate` returns, is drawn with its seed and `on_error`.
            Or a batch, a sample, an image, or a list of samples or images. Tensors work too.
        output: A .png, .jpg or .webp file to save the picture in.
        samples: The most samples to draw. They come from all over a dataset, and from the start
            of a batch or stream.
        mode: How files are decoded, as in `T.Decode(mode)`.
        seed: Chooses the order and the draws of random stages. It is added to a loader's.
        force: Whether to replace `output` if it exists.
        like: The dataset, loader or pipeline that made a batch or sample.

    Returns:
        A Pillow image, which a notebook shows.

    Example:
        >>> data = ds.ImageFolder("photos").shuffle()
        >>> data = data.map([T.Decode(), T.RandomResizedCrop(224), T.ToTensor()]).batch(4)
        >>> picture = pixelmill.show(data)
        >>> batch = next(iter(ds.Loader(data)))
        >>> picture = pixelmill.show(batch, "batch.png", like=data)
    """
    samples = argument("show", "samples", samples, PositiveInt)
    decode, target = T.Decode(mode), sheet_file("show", output, force)
    data, options = unwrapped(data)
    seed = argument("show", "seed", seed, int) + options.get("seed", 0)
    on_error = options.get("on_error", "raise")
    if isinstance(data, ds.Dataset | str | os.PathLike):
        data = open_data(data)
        origin = _Origin.of(data if like is None else like)
        rows = _of_dataset(data, samples, seed, on_error, origin)
    else:
        origin = _Origin.of(like)
        rows = _of_value(data, origin)
    tiles: list[Tile] = []
    passed_over = () if on_error == "raise" else (T.DataError,)
    for number, sample in enumerate(islice(rows, samples)):
        with suppress(*passed_over):  # of a file that the chain itself does not decode
            tiles += origin.tiles(origin.decoded(sample, decode), number)
    if not tiles:
        raise T.ParameterError("show: the data has no samples")
    sheet = in_rows(tiles, _IN_A_ROW, _SIDE)
    if target:
        save_sheet("show", sheet, target)
    return sheet


@dataclass
class _Origin:
    """What is known of samples from the dataset that made them, if there is one."""

    data: ds.Dataset | None = None
    roles: Roles = USUAL_ROLES
    spec: Mapping[str, T.Spec] = field(default_factory=dict)
    names: Mapping[Any, str] = field(default_factory=dict)

    @classmethod
    def of(cls, like: Any) -> "_Origin":
        if like is None:
            return cls()
        like, _ = unwrapped(like)
        if isinstance(like, T.Operation):
            unknown = ds.Wrap([])
            like = (unknown.batch(1) if like.takes_batches else unknown).map(like)
        if not isinstance(like, ds.Dataset):
            raise T.ParameterError(
                f"show: like must be a dataset, a Loader or a pipeline; got {brief(like)}"
            )
        return cls(like, like.sample_schema.roles, like.spec, class_names(like))

    def images_in(self, columns: Mapping[str, Any]) -> list[str]:
        """Return the columns to draw: the images or, if none has that role, what looks like one."""
        if found := self.roles.named(columns, "image"):
            return found
        others = [name for name in columns if name not in self.roles.of and "_mask" not in name]
        names = ["pixel_values"] if "pixel_values" in columns else others  # as transformers has it
        found = [name for name in names if _is_picture(columns[name]) and not self._is_cut(name)]
        if not found:
            raise T.SpecError(
                f"show: none of the columns {list(columns)} holds an image. If a step has cut it "
                "into flat patches, show the data before that step."
            )
        return found

    def _is_cut(self, name: str) -> bool:
        return name in self.roles.batching and name in self.spec and not self.spec[name].layout

    def rows_in(self, columns: Mapping[str, Any]) -> int | None:
        """Return the size of a batch, or None if these are the columns of one sample."""
        for name in ("index", "path"):
            if name in columns:
                return rows_in(columns[name])
        name = self.images_in(columns)[0]
        image, shape = columns[name], self.spec[name].shape if name in self.spec else None
        if isinstance(image, list | tuple):
            return len(image)
        rank = getattr(image, "ndim", 0)
        if shape is not None:
            return len(image) if rank > len(shape) else None
        return len(image) if rank > 3 or (rank == 3 and _is_grey_stack(*image.shape)) else None

    def decoded(self, sample: dict[str, Any], decode: T.Decode) -> dict[str, Any]:
        """Return a sample with arrays in place of its files, Pillow images and tensors."""
        sample = {name: on_cpu(value) for name, value in sample.items()}
        images = self.images_in(sample)
        for name in (*images, *self.roles.named(sample, "mask")):
            if is_pillow(value := sample[name]):
                as_image = name in images and value.mode in ("P", "PA", "CMYK", "YCbCr", "HSV")
                sample[name] = np.asarray(value.convert("RGB") if as_image else value)
        if any(isinstance(sample[name], ENCODED_TYPES) for name in images):
            roles: dict[str, Any] = dict.fromkeys(self.roles.named(sample, "mask"), "mask")
            sample = T.Pipeline([decode], roles=roles | dict.fromkeys(images, "image"))(sample)
        return sample

    def tiles(self, sample: dict[str, Any], number: int) -> Iterator[Tile]:
        """Yield a tile for each image of a sample."""
        title = "" if "path" in sample else f"sample {sample.get('index', number)}"
        for name in self.images_in(sample):
            pixels = np.asarray(sample[name])
            layout = self.spec[name].layout if name in self.spec else None
            changes = unit_changes_in(self.data, name) if self.data is not None else []
            heading = heading_of(sample, name, title)
            for frame in frames_of(name, pixels, layout or _layout(pixels.shape)):
                rgb = restored(frame, changes)
                shown = with_annotations(self._in_corners(sample, rgb), self.roles)
                yield tile(rgb, shown, self.names, _SIDE, heading, described(pixels))

    def _in_corners(self, sample: dict[str, Any], rgb: Any) -> dict[str, Any]:
        form = self.roles.box_format
        if form is None or form == CORNERS:
            return sample
        old: dict[str, Any] = {"old_format": form.order, "old_normalized": form.normalized}
        convert = T.ConvertBoundingBoxFormat("xyxy", **old)
        return sample | {  # rounded, or 19.99999 is drawn at 19
            name: convert(image=rgb, boxes=sample[name])["boxes"].round(2)
            for name in self.roles.boxes(sample)
        }


def _of_dataset(
    data: ds.Dataset, count: int, seed: int, on_error: Any, origin: _Origin
) -> Iterator[dict[str, Any]]:
    wanted = 1 if data.full_batch_size else count
    if data.is_stream:
        with ds.Loader(data, workers=0, seed=seed, on_error=on_error, index_bytes=0) as loader:
            items = list(islice(loader, wanted))
    else:
        # A batch is the first that has a good sample.
        rows = range(len(data))[:count] if data.full_batch_size else even_steps(len(data), count)
        fetcher, epoch = Fetcher(data, on_error, _MOST_ERRORS), Epoch(0, seed)
        items = list(islice(filter(None, (fetcher.make(row, epoch).item for row in rows)), wanted))
    for item in items:
        if data.full_batch_size:
            yield from apart(item, len(item[origin.images_in(item)[0]]))
        else:
            yield item


def _of_value(value: Any, origin: _Origin) -> Iterator[dict[str, Any]]:
    if isinstance(value, list | tuple):
        if len(value) != 2 or not _is_picture(value[0]) or not _is_label(value[1]):
            for item in value:
                yield from _of_value(item, origin)
            return
        value = {"image": value[0], "label": value[1]}  # as torch's datasets and loaders give
    elif not isinstance(value, Mapping):
        if not _is_picture(value):
            raise T.ParameterError(
                "show: data must be a dataset, a Loader, a path, a batch, a sample or an image; "
                f"got {brief(value)}. To see what a pipeline does, use preview(pipeline, data)."
            )
        value = {"image": value}
    count = origin.rows_in(value)
    yield from [dict(value)] if count is None else apart(value, count)


def _is_picture(value: Any) -> bool:
    """Say whether a value looks like an image, or like a batch of them."""
    if isinstance(value, list):
        return bool(value) and _is_picture(value[0])
    return isinstance(value, bytes) or is_pillow(value) or getattr(value, "ndim", 0) > 1


def _is_label(value: Any) -> bool:
    return isinstance(value, int | float | str) or getattr(value, "ndim", 2) < 2


def _is_grey_stack(first: int, second: int, third: int) -> bool:
    """Say whether three axes are more likely (N, H, W) than one image with its channels."""
    return min(first, third) > max(_CHANNELS) and abs(second - third) < abs(first - second)


def _layout(shape: tuple[int, ...]) -> str:
    """Guess an image's layout from its shape."""
    if len(shape) < 3:
        return "HW"
    return "CHW" if shape[-3] in _CHANNELS and shape[-1] not in _CHANNELS else "HWC"

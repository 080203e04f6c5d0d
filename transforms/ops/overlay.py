"""Blending a sample with a partner, and pasting a partner's objects onto it."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from pixelmill.transforms.backends.annotations import coordinates, occlusion
from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.params import Fill, Positive, Probability
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.roles import Roles
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.engine import annotations
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.ops.bases.overlay import Overlaying
from pixelmill.transforms.pixels.levels import as_floats, rounded


@register("Blend")
class Blend(Overlaying):
    """Blend two samples as MixUp does, and keep the instances of both. Use it in `combine`.

    A partner of another size is cropped or padded at the bottom and right. A `mask` of classes is
    that of the image with the greater weight. The label and other columns are the first sample's.

    Args:
        alpha: The weight is drawn from Beta(alpha, alpha). YOLO's 32 keeps it near a half.
        fill: What a smaller partner is padded with.

    Example:
        data.combine(T.Blend(32), 2, p=0.1)
    """

    alpha: Positive = 32.0
    _: KW_ONLY
    fill: Fill = 0

    @property
    def _padding(self) -> Fill:
        return self.fill

    def combined_schema(self, schema: Schema, count: int) -> Schema:
        if count != 2:
            raise self._error("", f"blends 2 samples, so count must be 2; got {count}")
        return super().combined_schema(schema, count)

    def apply(self, samples: list[Any], rng: Rng) -> dict[str, Any]:
        (first, second), weight = samples, rng.beta(self.alpha, self.alpha)
        for name, ours in first.items():
            if first.roles.get(name) == "image":
                mixed = as_floats(ours) * weight + as_floats(second[name]) * (1 - weight)
                first[name] = rounded(mixed, ours.dtype)
            elif first.roles.get(name) == "mask" and weight < 0.5:
                first[name] = second[name]
        return {**first, **self.instances(samples)}


@register("CopyPaste")
class CopyPaste(Overlaying):
    """Paste the partners' objects onto a sample, each in its own place. Use it in `combine`.

    It needs `masks` or polygons. Those of the objects beneath lose what is covered, their boxes
    shrink to what is left, and an object that is wholly covered is dropped. Covered keypoints get
    the visibility 1, which in COCO means hidden. A `mask` of classes is pasted as the image is.
    A partner of another size is cropped or padded at the bottom and right.

    Args:
        p: The chance that each of a partner's objects is pasted.
        max_overlap: Paste only objects whose box covers less than this share of every box that is
            there already. YOLO's is 0.3. By default there is no limit.

    Example:
        data.combine(T.CopyPaste(p=0.5, max_overlap=0.3), 2)
    """

    p: Probability = 1.0
    _: KW_ONLY
    max_overlap: Probability | None = None

    def combined_schema(self, schema: Schema, count: int) -> Schema:
        if not schema.partial:
            self._require_columns(schema.roles, list(schema.columns))
        for name in schema.subjects():
            image = schema.columns[name].as_image()
            _require_still(image.layout, len(image.shape or ()))
        return super().combined_schema(schema, count)

    def combine_batches(self, batches: list[Batch], rng: Rng) -> Batch:
        self._require_columns(batches[0].roles, list(batches[0].columns))
        for images in annotations.frame(batches[0])[0]:
            _require_still(images.layout, len(images.shape))
        return super().combine_batches(batches, rng)

    def _require_columns(self, roles: Roles, columns: list[str]) -> None:
        if not roles.named(columns, "masks", "polygons"):
            raise SpecError(
                f"needs each object's outline, but there are no 'masks' or polygons among "
                f"{columns}. Give Coco or Yolo masks='polygons' or masks=True."
            )
        if self.max_overlap is not None and not roles.boxes(columns):
            raise SpecError(f"max_overlap compares boxes, but {annotations.no_boxes(columns)}")

    def apply(self, samples: list[Any], rng: Rng) -> Any:
        sample, roles = samples[0], Roles(samples[0].roles)
        size = sample[roles.subjects(sample)[0]].shape[:2]
        for partner in samples[1:]:
            chosen = occlusion.are_outlined(partner, roles)
            chosen &= rng.random(len(chosen)) < self.p
            if self.max_overlap is not None:
                name = roles.boxes(sample)[0]
                chosen &= (_shares_covered(sample[name], partner[name]) < self.max_overlap).all(1)
            region = occlusion.region_of(partner, roles, chosen, *size)
            for name in roles.named(sample, "image", "mask"):
                sample[name][region] = partner[name][region]
            seen = occlusion.cover(sample, roles, region)
            sample.update(self.instances([sample, partner], np.concatenate([seen, chosen])))
        return sample


def _shares_covered(boxes: Array, others: Array) -> Array:
    """Return for each of the `others` the share of each box that it covers."""
    low = np.maximum(boxes[:, :2], others[:, None, :2])
    high = np.minimum(boxes[:, 2:], others[:, None, 2:])
    return np.asarray((high - low).clip(0).prod(2) / coordinates.areas(boxes))


def _require_still(layout: str | None, rank: int) -> None:
    if layout == "CHW":
        raise SpecError("takes images as (H, W, C). Put it before HWC2CHW() or ToTensor().")
    if rank > len(layout or ""):
        raise SpecError("takes single images, and not the frames of a video")

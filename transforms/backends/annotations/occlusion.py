"""What becomes of one sample's instances when a region of its image is covered."""

from typing import Any

import numpy as np

from pixelmill.transforms.backends.annotations import outlines
from pixelmill.transforms.backends.annotations.contours import around_pixels
from pixelmill.transforms.core.polygons import Polygons
from pixelmill.transforms.core.roles import Roles
from pixelmill.transforms.core.spec import Array


def _outlining(sample: dict[str, Any], roles: Roles) -> list[str]:
    """Return the columns that outline instances. The first decides."""
    return roles.named(sample, "masks") + roles.named(sample, "polygons")


def are_outlined(sample: dict[str, Any], roles: Roles) -> Array:
    """Say of each instance whether it has a polygon, or pixels in its mask."""
    column = sample[_outlining(sample, roles)[0]]
    if isinstance(column, np.ndarray):
        return np.asarray(column.any((1, 2)))
    return np.array(list(map(bool, column)), bool)


def region_of(sample: dict[str, Any], roles: Roles, chosen: Array, height: int, width: int) -> Any:
    """Return the pixels of the chosen instances, as (H, W) bools."""
    column = sample[_outlining(sample, roles)[0]]
    if isinstance(column, np.ndarray):
        return column[chosen].any(0)
    return _drawn([ring for at in chosen.nonzero()[0] for ring in column[at]], height, width)


def cover(sample: dict[str, Any], roles: Roles, region: Array) -> Array:
    """Cut a region out of the instances, in place, and say of each whether any of it is left."""
    for name in roles.named(sample, "keypoints"):
        points = sample[name]
        inside = ((points[..., :2] >= 0) & (points[..., :2] < region.shape[::-1])).all(-1)
        x, y = np.where(inside[..., None], points[..., :2], 0).astype(int).transpose(2, 0, 1)
        points[inside & region[y, x] & (points[..., 2] > 1), 2] = 1
    for name in reversed(_outlining(sample, roles)):
        cut = _cut_masks if roles.of[name] == "masks" else _cut_polygons
        left, seen = cut(sample[name], region), np.ones(len(sample[name]), bool)
    for number, box in left.items():
        seen[number] = box is not None
        for name in roles.boxes(sample)[:1] if box is not None else ():
            sample[name][number] = box
    return seen


def _cut_masks(masks: Array, region: Array) -> dict[int, Array | None]:
    """Return the box round what is left, if anything is, of each mask that loses pixels."""
    left = {}
    for number, mask in enumerate(masks):
        if (lost := np.logical_and(mask, region)).any():
            mask[lost] = 0
            left[number] = _box_round(mask)
    return left


def _cut_polygons(polygons: list[list[Array]], region: Array) -> dict[int, Array | None]:
    """Like `_cut_masks`. An instance that loses pixels gets an outline along the pixels' edges."""
    left: dict[int, Array | None] = {}
    boxes = Polygons.of("polygons", polygons).bounds()
    for number, (rings, box) in enumerate(zip(polygons, boxes, strict=True)):
        corner = np.floor(box[:2]).clip(0)
        (x0, y0), (x1, y1) = corner.astype(int), np.ceil(box[2:]).astype(int)
        if (window := region[y0:y1, x0:x1]).any():
            mask = _drawn([ring - corner for ring in rings], *window.shape)
            if (mask & window).any():
                polygons[number] = [ring + corner for ring in around_pixels(mask & ~window)[0]]
                rest = _box_round(mask & ~window)
                left[number] = None if rest is None else rest + np.tile(corner, 2)
    return left


def _drawn(rings: list[Array], height: int, width: int) -> Array:
    return np.asarray(outlines.draw(Polygons.of("polygons", [rings]), height, width)[0].view(bool))


def _box_round(mask: Array) -> Array | None:
    xs, ys = np.flatnonzero(mask.any(0)), np.flatnonzero(mask.any(1))
    return np.array([xs[0], ys[0], xs[-1] + 1, ys[-1] + 1]) if len(xs) else None

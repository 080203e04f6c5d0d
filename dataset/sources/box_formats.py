"""The ways of writing a box in four numbers, and the signs that a file uses another."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from pixelmill.transforms.backends.annotations.coordinates import Converted, convert
from pixelmill.transforms.core.roles import CORNERS, BoxFormat
from pixelmill.transforms.core.spec import Array

Box = tuple[float, float, float, float]
BoxOrder = Literal["xywh", "xyxy", "cxcywh"]

# The words for each, and how many boxes must stick out to suggest it. A box that the image's edge
# cuts short often fits as a centre and a size by chance.
_OTHERS: dict[BoxOrder, tuple[str, int]] = {
    "xyxy": ("two corners", 2),
    "cxcywh": ("a centre and a size", 4),
}
_SLACK = 0.02  # of a side, for rounding and loose drawing


class Witnesses(NamedTuple):
    """Some boxes, with their declared areas and the corners round their polygons, or NaN."""

    boxes: Array
    areas: Array
    outlines: Array


def to_corners(values: Sequence[float], order: BoxOrder) -> Box:
    """Return one record's box as x0, y0, x1 and y1. `convert` would make an array for each."""
    x, y, third, fourth = values
    if order == "xywh":
        return x, y, x + third, y + fourth
    if order == "xyxy":
        return x, y, third, fourth
    return x - third / 2, y - fourth / 2, x + third / 2, y + fourth / 2


def around_rotated(box: Box, degrees: float) -> Box:
    """Return the upright box round one that is turned about its centre."""
    x0, y0, x1, y1 = box
    width, height = x1 - x0, y1 - y0
    if min(width, height) <= 0:  # a flaw must not gain an area by being turned
        return box
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    size = width * cos + height * sin, width * sin + height * cos
    return to_corners(((x0 + x1) / 2, (y0 + y1) / 2, *size), "cxcywh")


def doubt_about(boxes: Array, sides: Array, witnesses: Witnesses) -> str:
    """Say why boxes that were read as x, y, width and height seem to be otherwise, or return "".

    `boxes` are the corners as read, and `sides` has the width and height of each one's image.
    """
    sticking_out = int((~_inside(boxes, sides)).sum())
    outlined, sized = _agreeing(witnesses, "xywh")
    for order, (words, least) in _OTHERS.items():
        fit = _inside(_read_as(boxes, order), sides).mean()
        other_outlined, other_sized = _agreeing(witnesses, order)
        if other_outlined > max(outlined, np.isfinite(witnesses.outlines[:, 0]).sum() / 2):
            sign = "fit their polygons"
        elif other_sized > max(sized, len(witnesses.areas) / 2):
            sign = "have their declared areas"
        elif fit >= 0.99 and sticking_out >= max(least, len(boxes) / 10) and not outlined:
            sign = "lie inside their images"
        else:
            continue
        return (
            f"its boxes {sign} only if read as {words}, not as COCO's x, y, width and height. "
            f"If that is what they are, pass box_format={order!r}."
        )
    if len(boxes) >= 20 and sides.min() >= 300 and 80 < boxes.max() <= 101:
        return "every box lies in the first 100 pixels. Coordinates must not be in per cent."
    return ""


def _read_as(boxes: Array, order: BoxOrder) -> Array:
    written = convert(boxes, Converted(CORNERS, BoxFormat("xywh"), None))
    return convert(written, Converted(BoxFormat(order), CORNERS, None))


def _inside(boxes: Array, sides: Array) -> Array:
    first, last = boxes[:, :2], boxes[:, 2:]
    within = (-_SLACK * sides <= first) & (first <= last) & (last <= (1 + _SLACK) * sides)
    return np.asarray(within.all(1))


def _agreeing(witnesses: Witnesses, order: BoxOrder) -> tuple[int, int]:
    """Count the boxes that, read in this order, fit their polygon, and that have their area."""
    boxes = _read_as(witnesses.boxes, order)
    sizes = (boxes[:, 2:] - boxes[:, :2]).clip(0)
    outlined = (abs(boxes - witnesses.outlines) <= 1.5).all(1)
    return int(outlined.sum()), int(np.isclose(sizes.prod(1), witnesses.areas, 0.002, 0).sum())

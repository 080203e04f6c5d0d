"""Draws annotations on images, and images in a grid."""

import colorsys
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_SIDE, _GAP, _LINE = 200, 8, 14
_IGNORED_CLASS = 255


class Tile(NamedTuple):
    """A picture with two lines of text under it."""

    picture: Image.Image
    heading: str
    detail: str


def annotated(rgb: Any, sample: Mapping[str, Any], names: Mapping[Any, str]) -> Image.Image:
    """Return an image at the size of a tile, with the sample's masks, boxes and keypoints on it."""
    pixels = rgb.astype(np.float32)
    labels = np.ravel(sample.get("labels", ())).tolist()
    # By class where there is one, so that an instance keeps its colour when another is dropped.
    hues = {row: label for row, label in enumerate(labels) if isinstance(label, int)}
    masks = enumerate(sample.get("masks", ()))
    regions = [(np.asarray(mask) > 0, hues.get(row, row)) for row, mask in masks]
    if isinstance(mask := sample.get("mask"), np.ndarray) and mask.dtype.kind != "f":
        regions += [(mask == n, int(n)) for n in np.unique(mask) if n not in (0, _IGNORED_CLASS)]
    for region, number in regions:
        if region.shape == pixels.shape[:2]:
            pixels[region] = (pixels[region] + _colour(number)) / 2

    scale = _SIDE / max(pixels.shape[:2])
    size = (max(round(pixels.shape[1] * scale), 1), max(round(pixels.shape[0] * scale), 1))
    smoothing = Image.Resampling.NEAREST if scale > 1 else Image.Resampling.LANCZOS
    picture = Image.fromarray(pixels.astype(np.uint8)).resize(size, smoothing)
    pen = ImageDraw.Draw(picture)
    for row, box in enumerate(np.reshape(sample.get("boxes", ()), (-1, 4)) * scale):
        (x0, x1), (y0, y1) = sorted(box[::2]), sorted(box[1::2])
        pen.rectangle((x0, y0, x1, y1), outline=_colour(hues.get(row, row)), width=2)
        if row < len(labels):
            at, text = (x0 + 4, y0 + 2), _caption(names.get(labels[row], labels[row]))
            pen.rectangle(pen.textbbox(at, text, _font()), "black", "black", 2)
            pen.text(at, text, "white", _font())
    for row, points in enumerate(sample.get("keypoints", ())):
        for x, y, *visibility in points:
            if all(visibility):
                pen.circle((x * scale, y * scale), 3, _colour(hues.get(row, row)), "black")
    return picture


def grid(rows: Sequence[Sequence[Tile]]) -> Image.Image:
    """Lay tiles out on a white sheet."""
    heights = [max(tile.picture.height for tile in row) + 2 * _LINE + _GAP for row in rows]
    width = max(map(len, rows)) * (_SIDE + _GAP) + _GAP
    sheet = Image.new("RGB", (width, sum(heights) + _GAP), "white")
    pen, top = ImageDraw.Draw(sheet), _GAP
    for row, height in zip(rows, heights, strict=True):
        for column, (picture, heading, detail) in enumerate(row):
            left, under = _GAP + column * (_SIDE + _GAP), top + picture.height + 1
            sheet.paste(picture, (left, top))
            pen.text((left, under), _caption(heading), "black", _font())
            pen.text((left, under + _LINE), detail, "dimgrey", _font())
        top += height
    return sheet


@cache
def _font() -> Any:
    return ImageFont.load_default(12)


def _caption(name: object) -> str:
    """Return a name as one line that fits a tile, and has only letters that the font has."""
    text = ascii(str(name))[1:-1][-_SIDE:]
    while _font().getlength(text) > _SIDE:
        text = "..." + text[4:]
    return text


def _colour(number: int) -> tuple[int, ...]:
    # Steps of the golden ratio keep neighbouring numbers far apart in hue.
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(number * 0.618 % 1, 0.85, 1))

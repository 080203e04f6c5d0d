"""Draws annotations on images, and images in a grid."""

import colorsys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from pixelmill.labels import class_weights
from pixelmill.lettering import LINE, Line, shortened, wrapped
from pixelmill.transforms.backends.annotations import rotated
from pixelmill.transforms.core.polygons import Polygons
from pixelmill.transforms.core.roles import Roles

_ANNOTATIONS = "<annotations>"
_GAP, _SWATCH = 8, 13
_IGNORED_CLASS = 255
_CAPTIONS = ("text", "txt", "caption", "captions")
_MOST_CAPTION_LINES, _MOST_CLASSES = 6, 8

Colour = tuple[int, ...]


class Note(NamedTuple):
    """A line under a picture, with the colour that it explains, if any."""

    line: Line
    ink: str = "black"
    swatch: Colour | None = None


class Tile(NamedTuple):
    """A picture with lines of text under it."""

    picture: Image.Image
    notes: list[Note]


class _Annotations(NamedTuple):
    """What is drawn on an image. Each shape comes with the row of its object."""

    boxes: list[tuple[int, Any]]
    rings: list[tuple[int, Any]]
    keypoints: list[tuple[int, Any]]
    masks: list[tuple[int, Any]]
    # Of the semantic mask: each pixel's class, where 0 is not painted, and how strongly it is.
    classes: Any
    strength: Any


def with_annotations(sample: Mapping[str, Any], roles: Roles) -> dict[str, Any]:
    """Return a sample as `tile` takes it: with what to draw, which the columns' roles decide."""

    def rows_of(role: str) -> list[tuple[int, Any]]:
        return [pair for name in roles.named(sample, role) for pair in enumerate(sample[name])]

    corners = [np.reshape(sample[name], (-1, 4)) for name in roles.boxes(sample)]
    boxes = [pair for column in corners for pair in enumerate(column)]
    columns = [Polygons.of(n, sample[n]).tolist() for n in roles.named(sample, "polygons")]
    for name in roles.named(sample, "rotated_boxes"):
        columns.append([[ring] for ring in rotated.corners(np.reshape(sample[name], (-1, 5)))])
    rings = [(row, ring) for column in columns for row, own in enumerate(column) for ring in own]
    found = _Annotations(
        boxes, rings, rows_of("keypoints"), rows_of("masks"), *_semantic_mask(sample, roles)
    )
    return {**sample, _ANNOTATIONS: found}


def _semantic_mask(sample: Mapping[str, Any], roles: Roles) -> tuple[Any, Any]:
    """Return the classes and the strength of one mask. Several would hide one another."""
    names = [name for name in roles.named(sample, "mask") if name != "pixel_mask"]
    name = "mask" if "mask" in names else next(iter(names), "")
    if not name or not isinstance(mask := sample[name], np.ndarray):
        return np.zeros((0, 0), int), 1.0
    if mask.ndim == 3 and 1 in (mask.shape[0], mask.shape[2]):
        mask = mask[..., 0] if mask.shape[2] == 1 else mask[0]
    if mask.dtype.kind == "f":
        mask = np.nan_to_num(mask, posinf=0, neginf=0)
        if (mask % 1).any():  # a soft mask, or depths
            return (mask > 0).astype(int), mask.clip(0) / max(mask.max(), 1)
    classes = mask.astype(int)
    # Beside 0 alone, and unless it is the fill, 255 is the white of a black and white mask.
    if roles.fill_of(name) == _IGNORED_CLASS or not np.isin(classes, (0, _IGNORED_CLASS)).all():
        classes[classes == _IGNORED_CLASS] = 0
    return classes, 1.0


def tile(
    rgb: Any,
    sample: Mapping[str, Any],
    names: Mapping[Any, str],
    side: int,
    heading: str,
    detail: str,
) -> Tile:
    """Return an image at most `side` long, with all that the sample says of it."""
    notes = [
        Note(shortened(heading, side, keep_end=True)),
        Note(shortened(detail, side), "dimgrey"),
    ]
    notes += [Note(line) for line in wrapped(_label_text(sample, names), side, 3)]
    keyed = _keyed_classes(sample)
    for number in keyed[:_MOST_CLASSES]:
        line = shortened(str(names.get(number, number)), side - _SWATCH)
        notes.append(Note(line, swatch=_colour(number)))
    if keyed[_MOST_CLASSES:]:
        notes.append(Note(shortened(f"and {len(keyed) - _MOST_CLASSES} more", side), "dimgrey"))
    notes += [Note(line, "navy") for line in wrapped(_caption(sample), side, _MOST_CAPTION_LINES)]
    return Tile(_annotated(rgb, sample, names, side), notes)


def _label_text(sample: Mapping[str, Any], names: Mapping[Any, str]) -> str:
    """Return the class of a whole image, its tags, or the shares of a mixed label."""
    found = sample[_ANNOTATIONS]
    tags = () if found.boxes or found.rings else sample.get("labels", ())
    label = np.asarray(sample.get("label", tags))
    if label.dtype.kind == "S":  # a file, such as a mask
        return ""
    is_vector = label.ndim == 1 and label.dtype.kind == "f"
    weights = class_weights(sample, len(label)) if is_vector else None
    if weights is not None and (len(names) == len(label) or np.isclose(label.sum(), 1)):
        heaviest = sorted(weights.items(), key=lambda pair: -pair[1])
        return ", ".join(f"{names.get(n, n)}{f' {w:.2g}' * (w != 1)}" for n, w in heaviest)
    values = label.ravel().tolist()
    text = ", ".join(f"{v:.4g}" if type(v) is float else str(names.get(v, v)) for v in values)
    return f"label {text}" if text and not names and label.dtype.kind in "iuf" else text


def _caption(sample: Mapping[str, Any]) -> str:
    values = [value for name, value in sample.items() if name.lower() in _CAPTIONS]
    texts = [one for value in values for one in (value if isinstance(value, list) else [value])]
    return " | ".join(t.decode(errors="replace") if isinstance(t, bytes) else str(t) for t in texts)


def _mask_classes(found: _Annotations) -> list[int]:
    """Return the classes that are painted in the semantic mask, the largest first."""
    if np.ndim(found.strength):  # its values are no classes
        return []
    numbers, areas = np.unique(found.classes, return_counts=True)
    return [int(n) for n in numbers[np.argsort(-areas)] if n]


def _keyed_classes(sample: Mapping[str, Any]) -> list[int]:
    """Return the classes whose colours are drawn. Names on boxes can hide one another."""
    found, labels = sample[_ANNOTATIONS], np.ravel(sample.get("labels", ())).tolist()
    drawn = labels if found.boxes or found.rings or found.keypoints or found.masks else []
    return [n for n in dict.fromkeys([*_mask_classes(found), *drawn]) if isinstance(n, int)]


def _annotated(
    rgb: Any, sample: Mapping[str, Any], names: Mapping[Any, str], side: int
) -> Image.Image:
    """Return an image at the size of a tile, with the sample's annotations on it."""
    found, pixels = sample[_ANNOTATIONS], rgb.astype(np.float32)
    labels = np.ravel(sample.get("labels", ())).tolist()
    # By class where there is one, so that an instance keeps its colour when another is dropped.
    hues = {row: label for row, label in enumerate(labels) if isinstance(label, int)}
    for row, mask in found.masks:
        if (region := np.asarray(mask) > 0).shape == pixels.shape[:2]:
            pixels[region] = (pixels[region] + _colour(hues.get(row, row))) / 2
    if found.classes.shape == pixels.shape[:2]:
        numbers, places = np.unique(found.classes.ravel(), return_inverse=True)
        colours = np.array([*map(_colour, numbers.tolist())])[places].reshape(pixels.shape)
        pixels += (colours - pixels) * ((found.classes != 0) * found.strength / 2)[..., None]

    scale = side / max(pixels.shape[:2])
    size = (max(round(pixels.shape[1] * scale), 1), max(round(pixels.shape[0] * scale), 1))
    smoothing = Image.Resampling.NEAREST if scale > 1 else Image.Resampling.LANCZOS
    picture = Image.fromarray(pixels.astype(np.uint8)).resize(size, smoothing)
    pen = ImageDraw.Draw(picture)
    boxes = [
        (row, np.sort(box.reshape(2, 2) * scale, 0).ravel().tolist()) for row, box in found.boxes
    ]
    for row, box in boxes:
        pen.rectangle(box, outline=_colour(hues.get(row, row)), width=1 if found.rings else 2)
    for row, ring in found.rings:
        path = np.concatenate([ring, ring[:1]]) * scale - 0.5  # Pillow counts pixels' centres
        pen.line(path.ravel().tolist(), _colour(hues.get(row, row)), 2, "curve")
    for (row, box), label in zip(boxes, labels, strict=False):
        line = shortened(str(names.get(label, label)), side - 4)
        _tag(pen, line, box, size, _colour(hues.get(row, row)))
    for row, points in found.keypoints:
        for x, y, *visibility in points:
            if all(visibility):
                pen.circle((x * scale, y * scale), 3, _colour(hues.get(row, row)), "black")
    return picture


def _tag(
    pen: ImageDraw.ImageDraw, line: Line, box: list[float], size: tuple[int, int], colour: Colour
) -> None:
    """Write a box's name above it or, with no room there, in it, and never off the picture."""
    width = line.width + 4
    left = round(max(min(box[0], size[0] - width), 0))
    top = round(max(box[1] - LINE if box[1] >= LINE else box[1], 0))
    pen.rectangle((left, top, left + width, top + LINE), colour)
    is_light = np.dot(colour, (0.299, 0.587, 0.114)) > 125
    pen.text((left + 2, top), line.text, "black" if is_light else "white", line.font)


def grid(rows: Sequence[Sequence[Tile]], side: int) -> Image.Image:
    """Lay tiles out on a white sheet."""
    heights = [max(one.picture.height + len(one.notes) * LINE for one in row) for row in rows]
    width = max(map(len, rows)) * (side + _GAP) + _GAP
    sheet = Image.new("RGB", (width, sum(heights) + (len(rows) + 1) * _GAP), "white")
    pen, top = ImageDraw.Draw(sheet), _GAP
    for row, height in zip(rows, heights, strict=True):
        for column, (picture, notes) in enumerate(row):
            left = _GAP + column * (side + _GAP)
            sheet.paste(picture, (left, top))
            for number, (line, ink, swatch) in enumerate(notes):
                under = top + picture.height + 1 + number * LINE
                if swatch:
                    pen.rectangle(
                        (left, under + 3, left + _SWATCH - 4, under + _SWATCH - 1), swatch
                    )
                pen.text((left + _SWATCH * bool(swatch), under), line.text, ink, line.font)
        top += height + _GAP
    return sheet


def _colour(number: int) -> Colour:
    # Steps of the golden ratio keep neighbouring numbers far apart in hue.
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(number * 0.618 % 1, 0.85, 1))

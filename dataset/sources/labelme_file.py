"""Reads one JSON file of Labelme, or of a tool that keeps its format, such as X-AnyLabeling."""

import base64
import json
import math
import re
from typing import Any, NamedTuple

import numpy as np

from pixelmill.dataset.sources import rings
from pixelmill.dataset.sources.box_formats import Box
from pixelmill.dataset.sources.classes import to_name
from pixelmill.dataset.sources.instances import corners_of
from pixelmill.dataset.sources.photo import Size
from pixelmill.dataset.sources.text import (
    MalformedError,
    open_text,
    read_bytes,
    to_flag,
    to_number,
    to_path,
    to_whole,
)
from pixelmill.transforms.backends.annotations.contours import around_pixels
from pixelmill.transforms.codecs.file import File
from pixelmill.transforms.codecs.mask import AS_STORED, decode_mask
from pixelmill.transforms.core.errors import DataError, brief
from pixelmill.transforms.core.spec import Array

# The numbers of points that each type may have. None is for any number.
_POINTS: dict[str, tuple[int, ...] | None] = {
    "polygon": None,
    "rectangle": (2, 4),
    "oriented_rectangle": (4,),
    "rotation": (4,),
    "quadrilateral": (4,),
    "circle": (2,),
    "line": (2,),
    "linestrip": None,
    "point": (1,),
    "mask": (2,),
}
_POINT_RADIUS = 5  # as Labelme's own exports draw it
_IMAGE_DATA = re.compile(rb'"imageData"\s*:\s*"(?=[^"])')


class Shape(NamedTuple):
    """One entry of `shapes`. Its `rings` are (V, 2) arrays: none, if it has no inside."""

    place: str
    label: str
    kind: str
    group: str | None
    flags: dict[str, bool]
    points: Array
    rings: list[Array]


class Document(NamedTuple):
    """What a file says. `size` is zeros if it gives none."""

    image: str
    embeds_image: bool
    size: Size
    flags: dict[str, bool]
    shapes: list[Shape]


class EmbeddedImage(File):
    """The image inside the JSON file at `location`."""

    __slots__ = ("_location",)

    def __init__(self, path: str, location: str) -> None:
        self.path, self._location = path, location

    def read(self) -> bytes:
        try:
            record = _load(self._location, read_bytes(self._location))
            return _from_base64(isinstance(record, dict) and record.get("imageData"), "imageData")
        except DataError as error:
            raise DataError(error.cause, path=self._location) from None


def without_image(content: bytes) -> bytes:
    """Return a file in which one letter stands for the image, which is nearly all of its bytes."""
    found = _IMAGE_DATA.search(content)
    end = content.find(b'"', found.end()) if found else -1
    return content[: found.end()] + b"+" + content[end:] if found and end > 0 else content


def parse(path: str, content: bytes, line_width: float) -> Document | None:
    """Return what a file says, or None if it is JSON of another kind. Errors name the place."""
    record = _load(path, content)
    if not isinstance(record, dict) or not {"shapes", "imageData"} & record.keys():
        return None
    if not isinstance(listed := record.get("shapes"), list):
        raise MalformedError(f"shapes must be a list; got {brief(listed)}")
    if not isinstance(image := record.get("imagePath") or "", str):
        raise MalformedError(f"imagePath must be a file's name; got {brief(image)}")
    height, width = (to_whole(record.get(key) or 0, key) for key in ("imageHeight", "imageWidth"))
    shapes = []
    for number, entry in enumerate(listed):
        try:
            shapes.append(_shape(f"{path}, shapes[{number}]", entry, line_width))
        except DataError as error:
            raise MalformedError(f"shapes[{number}]: {error.cause}") from None
    embeds = bool(record.get("imageData"))
    return Document(to_path(image), embeds, (height, width), _flags(record), shapes)


def box_around(outlines: list[Array]) -> Box:
    """Return the corners round several (V, 2) arrays."""
    points = np.concatenate(outlines)
    (x0, y0), (x1, y1) = points.min(0).tolist(), points.max(0).tolist()
    return x0, y0, x1, y1


def _load(path: str, content: bytes) -> Any:
    with open_text(path, content) as file:
        try:
            return json.load(file)
        except json.JSONDecodeError as error:
            raise MalformedError(f"line {error.lineno}: not valid JSON: {error.msg}") from None


def _shape(place: str, entry: Any, line_width: float) -> Shape:
    if not isinstance(entry, dict):
        raise MalformedError(f"expected an object with a label and points; got {brief(entry)}")
    label, kind = entry.get("label"), entry.get("shape_type") or "polygon"  # once the only type
    if type(label) not in (str, int) or not (name := to_name(str(label))):
        raise MalformedError(f"label must be a name; got {brief(label)}")
    if not isinstance(kind, str) or kind not in _POINTS:
        raise MalformedError(f"shape_type must be one of {', '.join(_POINTS)}; got {brief(kind)}")
    given = entry.get("points")
    if not isinstance(given, list) or any(type(p) is not list or len(p) != 2 for p in given):
        raise MalformedError(f"points must be a list of [x, y]; got {brief(given)}")
    if (counts := _POINTS[kind]) and len(given) not in counts:
        raise MalformedError(f"a {kind} has {counts[0]} points; got {len(given)}")
    values = [to_number(value, "each coordinate") for point in given for value in point]
    points, group = np.array(values, np.float64).reshape(-1, 2), entry.get("group_id")
    if group not in (None, ""):
        group = str(to_whole(group, "group_id") if type(group) is float else group).strip()
    outline = _rings(kind, points, entry.get("mask"), line_width)
    return Shape(place, name, kind, group or None, _flags(entry), points, outline)


def _rings(kind: str, points: Array, mask: Any, line_width: float) -> list[Array]:
    if kind == "rectangle" and len(points) == 2:  # any two opposite corners
        return [corners_of(box_around([points]))]
    if kind in ("circle", "point"):
        return [rings.circle(points[0], math.dist(*points) if kind == "circle" else _POINT_RADIUS)]
    if kind in ("line", "linestrip"):
        return rings.stroke(points, line_width)
    if kind == "mask":  # a PNG of the part of the image that starts at the first point
        pixels = decode_mask(_from_base64(mask, "mask"), AS_STORED)
        return [ring + points.min(0).round() for ring in around_pixels(pixels)[0]]
    return [points] if len(points) > 2 else []


def _flags(record: dict[str, Any]) -> dict[str, bool]:
    if not isinstance(flags := record.get("flags") or {}, dict):
        raise MalformedError(f"flags must map names to true or false; got {brief(flags)}")
    return {to_name(name): to_flag(on, f"the flag {brief(name)}") for name, on in flags.items()}


def _from_base64(text: Any, what: str) -> bytes:
    if isinstance(text, str):
        try:
            return base64.b64decode(text.rpartition(",")[2])  # web tools write a data: URL
        except ValueError as error:
            raise MalformedError(f"{what} is not valid base64: {error}") from None
    raise MalformedError(f"{what} must be an image in base64; got {brief(text)}")

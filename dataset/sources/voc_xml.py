"""One XML file of a VOC dataset."""

import math
import re
from typing import Any, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from pixelmill.dataset.sources.box_formats import Box, around_rotated, to_corners
from pixelmill.dataset.sources.instances import bounds
from pixelmill.dataset.sources.text import MalformedError, read_bytes, to_number
from pixelmill.transforms.core.errors import DataError, brief

_CORNERS = ("left_top", "right_top", "right_bottom", "left_bottom")
_NUMBER = re.compile(r"-?\d+(\.\d*)?(e-?\d+)?")


class NotVocError(MalformedError):
    """A file is XML, but of another kind."""


def parse(path: str, content: bytes | DataError | None = None) -> Element:
    """Return an XML file's tree, with tags in lower case and the line of each.

    `content` is what reading the file gave, if it has been read already.
    """
    if isinstance(content, DataError):
        raise content

    def start(tag: str, attributes: Any) -> None:
        builder.start(tag.lower(), {"line": str(parser.CurrentLineNumber)})

    def refuse(*declared: Any) -> NoReturn:
        line = parser.CurrentLineNumber
        raise ValueError(f"line {line} has an entity or default of its own, which is never read")

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.EntityDeclHandler = parser.SkippedEntityHandler = parser.AttlistDeclHandler = refuse
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda tag: builder.end(tag.lower())
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(read_bytes(path) if content is None else content, True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise MalformedError(f"cannot read the XML: {error}") from None
    root = builder.close()
    if root.tag == "annotations" and {"meta", "image", "track"} & {one.tag for one in root}:
        raise NotVocError(
            "it is in CVAT's own format, with all images in one file, and not Pascal VOC's. Export "
            'the task as "PASCAL VOC 1.1", or as "COCO 1.0" for ds.Coco.',
            path=path,
        )
    if root.tag != "annotation":
        raise NotVocError(
            f"its outermost tag must be <annotation>; got {brief(root.tag)}", path=path
        )
    return root


def text_of(element: Element, tag: str) -> str:
    """Return what a tag within `element` says, or ""."""
    return element.findtext(tag, "").strip()


def box_of(item: Element, origin: int) -> tuple[Box, bool]:
    """Return an object's upright box, and whether it was made from a rotated one."""
    if not (count := len(item.findall("bndbox"))) and len(item.findall("robndbox")) == 1:
        return _rotated_box(item), True
    if count != 1:
        raise MalformedError(f"an object must have one <bndbox>; got {count}")
    x0, y0, x1, y1 = _numbers(item, "bndbox", "xmin", "ymin", "xmax", "ymax")
    box = x0 - origin, y0 - origin, x1, y1
    # CVAT writes the box before its turn, and the degrees among the user's own attributes.
    for attribute in item.findall("attributes/attribute"):
        if text_of(attribute, "name") == "rotation":
            value = text_of(attribute, "value")
            if _NUMBER.fullmatch(value) and (degrees := to_number(value, "rotation") % 360):
                return around_rotated(box, degrees), True
    return box, False


def _rotated_box(item: Element) -> Box:
    """Read roLabelImg's centre, size and radians, or DIOR's corners."""
    if item.find("robndbox/x_left_top") is not None:
        return bounds(_numbers(item, "robndbox", *(f"{a}_{c}" for c in _CORNERS for a in "xy")))
    *values, angle = _numbers(item, "robndbox", "cx", "cy", "w", "h", "angle")
    if abs(angle) > 2 * math.pi + 0.01:
        raise MalformedError(f"the angle of <robndbox> must be in radians; got {angle:g}")
    return around_rotated(to_corners(values, "cxcywh"), math.degrees(angle))


def _numbers(item: Element, outer: str, *tags: str) -> list[float]:
    return [to_number(text_of(item, f"{outer}/{tag}"), tag) for tag in tags]

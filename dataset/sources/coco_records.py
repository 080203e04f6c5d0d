"""Reads one annotation of a COCO file, in the forms that tools give it."""

import math
import re
from array import array
from typing import Any

from pixelmill.dataset.sources.box_formats import Box, BoxOrder, around_rotated, to_corners
from pixelmill.dataset.sources.instances import bounds
from pixelmill.dataset.sources.shapes import runs_box
from pixelmill.dataset.sources.text import MalformedError, to_number, to_whole
from pixelmill.transforms.core.errors import brief

Record = dict[str, Any]

ROTATED = "rotated boxes made upright"
ANGLED = "boxes with an 'angle' or 'theta' that is not applied"
DERIVED = "boxes made from an outline or keypoints"

_NUMBER = re.compile(r"-?\d+(\.\d*)?([eE][-+]?\d+)?")
_TURNS = {"attributes", "rotation", "angle", "theta"}
_OTHER_TASKS = {
    "caption": "it is a caption, and not an object",
    "segments_info": "it is a panoptic annotation, and not an object",
}


def to_id(value: Any, what: str) -> int | str:
    """Return an id, which is a whole number in any spelling, or else a name."""
    is_name = isinstance(value, str) and not re.fullmatch(r"\d{1,18}|\d{1,15}\.0+", value)
    return str(value) if is_name else to_whole(value, what)


def to_label(record: Record) -> int:
    """Return an annotation's category id."""
    if "category_id" not in record:
        for key in _OTHER_TASKS.keys() & record.keys():
            raise MalformedError(f"{_OTHER_TASKS[key]}. Pass the file of instances or keypoints.")
    return to_whole(record.get("category_id"), "category_id")


def segmentation(record: Record) -> tuple[Any, int]:
    """Return the run lengths or the polygons with an inside, and how many had none."""
    shape = record.get("segmentation")
    if not shape or isinstance(shape, dict):
        return shape, 0
    if not isinstance(shape, list):
        raise MalformedError(f"segmentation must be polygons or run lengths; got {brief(shape)}")
    is_one = not isinstance(shape[0], list) or (len(shape) > 2 and _is_nested(shape, 2))
    kept, dropped = [], 0
    for given in [shape] if is_one else shape:
        polygon = _flat(given, 2) if isinstance(given, list) else None
        if polygon is None or len(polygon) % 2:
            raise MalformedError("each polygon must be a flat list of x and y, of even length")
        if len(polygon) >= 6:
            kept.append(polygon)
        elif polygon:
            dropped += 1
    return kept, dropped


def to_rings(polygons: list[Any]) -> "list[array[float]]":
    """Return the numbers in the polygons that `segmentation` gave."""
    try:
        return [array("f", map(float, polygon)) for polygon in polygons]
    except (TypeError, ValueError, OverflowError) as error:
        raise MalformedError(f"a polygon's point is not a number: {error}") from None


def keypoints(record: Record) -> "array[float]":
    """Return x, y and visibility of each keypoint, in one row."""
    given = record.get("keypoints") or []
    if not isinstance(given, list) or len(points := _flat(given, 3)) % 3:
        raise MalformedError(f"keypoints must be x, y, visibility; got {brief(given)}")
    return array("f", [to_number(value, "a keypoint") for value in points])


def box_of(record: Record, order: BoxOrder) -> tuple[Box, str]:
    """Return the corners of an annotation's upright box, and the flaw to count, if any."""
    if not (given := record.get("bbox")):
        return _derived_box(record), DERIVED
    if not isinstance(given, list) or len(given) not in (4, 5, 8):
        raise MalformedError(f"bbox must be x, y, width and height; got {brief(given)}")
    values = [to_number(value, "each of bbox") for value in given]
    if len(values) == 8:  # four corners
        return bounds(values), ROTATED
    if len(values) == 5:
        return _box_with_angle(record, values), ROTATED
    box = to_corners(values, order)
    if record.keys().isdisjoint(_TURNS):
        return box, ""
    # CVAT writes the box before its turn. FiftyOne moves CVAT's attributes up into the record.
    attributes = record.get("attributes")
    turn = attributes.get("rotation") if isinstance(attributes, dict) else None
    if degrees := _loose_number(turn or record.get("rotation")) % 360:
        if record.get("segmentation") or record.get("keypoints"):  # which are already turned
            return outline_box(record) or box, ROTATED
        return around_rotated(box, degrees), ROTATED
    return box, ANGLED if _loose_number(record.get("angle") or record.get("theta")) else ""


def outline_box(record: Record) -> Box | None:
    """Return the box round an annotation's polygons, if it has any."""
    shape = segmentation(record)[0]
    if not shape or isinstance(shape, dict):
        return None
    return bounds([to_number(value, "a point") for polygon in shape for value in polygon])


def signs_of(record: Record) -> tuple[float, ...]:
    """Return the declared area, and the corners round a lone polygon. NaN stands for none."""
    shape = record.get("segmentation")
    polygon = shape[0] if isinstance(shape, list) and len(shape) == 1 else None
    points = list(map(_loose_number, polygon)) if isinstance(polygon, list) else []
    corners = bounds(points) if len(points) >= 6 else (math.nan,) * 4
    return _loose_number(record.get("area")) or math.nan, *corners


def _loose_number(value: Any) -> float:
    """Return a field that tools put to several uses as a number, or 0 if it is something else."""
    is_number = value and type(value) in (int, str) and _NUMBER.fullmatch(str(value))
    return number if is_number and abs(number := float(str(value))) < 1e30 else 0.0


def _derived_box(record: Record) -> Box:
    if box := outline_box(record):
        return box
    if (shape := record.get("segmentation")) and isinstance(shape, dict):
        return runs_box(shape)
    if points := keypoints(record):
        labelled = [at for at in range(0, len(points), 3) if points[at + 2] > 0]
        return bounds([value for at in labelled for value in points[at : at + 2]] or [0, 0])
    raise MalformedError("it has no box, and no outline or keypoints to make one from")


def _box_with_angle(record: Record, values: list[float]) -> Box:
    if record.get("bbox_mode") == 4:  # Detectron2's XYWHA_ABS
        return around_rotated(to_corners(values[:4], "cxcywh"), values[4])
    if box := outline_box(record):
        return box
    raise MalformedError(
        f"bbox has five numbers, {values}. Tools write rotated boxes from a corner or the centre, "
        "in degrees or radians: give its corners as a polygon in 'segmentation'"
    )


def _is_nested(values: list[Any], size: int) -> bool:
    """Say whether points are each in a list of their own."""
    return all(
        isinstance(one, list) and len(one) == size and not isinstance(one[0], list)
        for one in values
    )


def _flat(values: list[Any], size: int) -> list[Any]:
    nested = values and type(values[0]) is list and _is_nested(values, size)
    return [value for one in values for value in one] if nested else values

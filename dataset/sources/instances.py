"""The objects in a dataset's images, packed in arrays, with their flaws mended or noted."""

from array import array
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from pixelmill.dataset.sources.box_formats import Box
from pixelmill.dataset.sources.index import Unit
from pixelmill.dataset.sources.many_files import map_files
from pixelmill.dataset.sources.named_images import NamedImages
from pixelmill.dataset.sources.paths import Fence
from pixelmill.dataset.sources.photo import Frame, Size, frame_of, look_at, turn_points
from pixelmill.dataset.sources.source import file_columns
from pixelmill.dataset.sources.text import MalformedError
from pixelmill.transforms import kernels
from pixelmill.transforms.backends.annotations import outlines, rotated
from pixelmill.transforms.codecs.pixels import upright
from pixelmill.transforms.core.errors import DataError, warn
from pixelmill.transforms.core.polygons import POLYGONS
from pixelmill.transforms.core.roles import USUAL_ROLES
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Array, Spec

# Whether a source gives `masks`, or `polygons` in their place. None leaves it to the files.
Masks = bool | Literal["polygons"] | None

FLAGS = Spec((None,), "bool")
_MOST_BLANKS = 50_000_000
_PLACES = 5  # how many instances with a flaw have their place looked up


def instance_columns(**others: Spec) -> dict[str, Spec]:
    """Return the specs of a source with boxes."""
    return file_columns(boxes=Spec((None, 4), "float32"), labels=Spec((None,), "int64"), **others)


def instance_schema(masks: Masks, keypoints: bool, rotated: bool, **others: Spec) -> Schema:
    """Return the specs and roles of a source with boxes, and with the outlines asked for."""
    optional = {
        "masks": masks is True and Spec((None, None, None), "uint8"),
        "polygons": masks == "polygons" and POLYGONS,
        "rotated_boxes": rotated and Spec((None, 5), "float32"),
        "keypoints": keypoints and Spec((None, None, 3), "float32"),
    }
    asked = {name: spec for name, spec in optional.items() if isinstance(spec, Spec)}
    roles = USUAL_ROLES.declare({name: name for name in asked if name not in USUAL_ROLES.of})
    return Schema(instance_columns(**asked, **others), roles)


class Instances(NamedImages):
    """Instances are added in any order, and numbered as they come; `pack` then sorts them."""

    # What to do about boxes that are shares of the image's sides.
    cure_for_shares = ""

    def __init__(self, root: str, fence: Fence, stored: bool = False) -> None:
        super().__init__(root, fence)
        self._undeclared: list[int] = []
        self.stored = stored
        self.sizes = array("q")  # the height and width that each image was annotated at
        self.owners, self.labels, self.corners = array("q"), array("q"), array("d")
        # Further columns, each with an entry for every instance. Rotated boxes are kept as corners.
        self.extras: dict[str, Any] = {}

    def add_column(self, name: str, values: Any, role: str = "") -> None:
        """Add a column with an entry for every instance. By default its name is its role."""
        self.extras[name] = values
        self.roles = self.roles.declare({name: role or name})

    def add_instance(self, owner: int, label: int, box: Sequence[float]) -> None:
        """Add an object, with its x0, y0, x1 and y1."""
        self.owners.append(owner)
        self.labels.append(label)
        self.corners.extend(box)

    def declare(self, row: int, height: int, width: int) -> None:
        """Note the size of the next image. Where the annotations give none, `measure` finds it."""
        if min(height, width) <= 0 and row not in self.faults:
            self.note("image sizes read from the image", self.names[row])
            self._undeclared.append(row)
        self.sizes.extend((max(height, 1), max(width, 1)))

    def measure(self) -> None:
        """Take the sizes that were not declared from the images' headers."""
        rows, self._undeclared = self._undeclared, []
        for row, size in zip(rows, map_files(self._size, rows, "Reading sizes"), strict=True):
            if isinstance(size, str):
                self.fault(row, "its size is not declared", size)
            else:
                self.sizes[2 * row], self.sizes[2 * row + 1] = size

    def _size(self, row: int) -> Size | str:
        """Return an image's size, or the reason why it has none."""
        try:
            frame = frame_of(self.image(row))[1]
        except DataError as error:
            return error.cause
        return frame.stored if self.stored else frame.upright

    def pack(self, overshoot: float, place: Callable[[int], str], keep: Any = True) -> None:
        """Clip the boxes, drop empty ones, and note the absurd, each at its `place`."""
        rows, given = np.asarray(self.owners), np.asarray(self.corners).reshape(-1, 4)
        sides = np.tile(np.asarray(self.sizes).reshape(-1, 2)[rows, ::-1], 2)
        if len(given) and (sides > 2).all() and 0 < given.max() < 2 and (given % 1).any():
            warn(
                f"{place(0)}: every box lies in the first pixel or two. Coordinates must be in "
                f"pixels, not in shares of the image's sides.{self.cure_for_shares}"
            )
        clipped = given.clip(0, sides)
        beyond = (abs(given - clipped) / sides).max(1)
        empty = (clipped[:, 2:] <= clipped[:, :2]).any(1)
        outside = (given[:, 2:] > given[:, :2]).all(1) & empty & (beyond > overshoot / 10)
        for cause, found in {
            "has a negative width or height": (given[:, 2:] < given[:, :2]).any(1),
            "lies far outside the image (overshoot= allows more)": (beyond > overshoot) | outside,
        }.items():
            for number in np.flatnonzero(found & keep).tolist():
                box, size = given[number].round(3).tolist(), sides[number, :2].tolist()
                text = f"the box {cause}: its corners are {box}, and the image ends at {size}"
                self.fault(int(rows[number]), place(number), text)
        keep = keep & ~np.isin(rows, list(self.faults))
        self.drop_each("empty boxes dropped", keep & empty, place)
        self.note_each("boxes clipped to the image", keep & ~empty & (beyond > 1e-9), place)
        kept = np.flatnonzero(keep & ~empty)
        self._order = kept[np.argsort(rows[kept], kind="stable")]
        self._starts = np.searchsorted(rows[self._order], np.arange(len(self.names) + 1))
        self._table = {"boxes": clipped, "labels": np.asarray(self.labels), **self.extras}
        if "keypoints" in self.extras:
            points = self.extras["keypoints"]
            lost = ((points[..., :2] < 0) | (points[..., :2] > sides[:, None, :2])).any(-1)
            lost &= points[..., 2] > 0
            points[lost] = 0
            lost[~keep | empty] = False
            self.note_numbers("keypoints outside the image hidden", lost.nonzero()[0], place)
        self.corners = array("d")

    def note_each(self, flaw: str, found: Array, place: Callable[[int], str]) -> None:
        """Count a flaw of the instances for which `found` is true."""
        self.note_numbers(flaw, np.flatnonzero(found), place)

    def note_numbers(self, flaw: str, numbers: Array, place: Callable[[int], str]) -> None:
        """Count a flaw once for each of these instances' numbers."""
        for number in numbers[:_PLACES].tolist():
            self.note(flaw, place(number))
        self.note(flaw, count=len(numbers[_PLACES:]))

    def drop_each(self, flaw: str, found: Array, place: Callable[[int], str]) -> None:
        """Like `note_each`, for instances that are left out for the flaw."""
        self.note_each(flaw, found, place)
        if found.any():
            self.dropped[flaw] = "objects"

    def kept(self, unit: Unit) -> int:
        return len(self._order) if unit == "objects" else super().kept(unit)

    def unlabelled(self) -> list[int]:
        """Return the rows that are sound, and have no instance once packed."""
        rows = np.flatnonzero(np.diff(self._starts) == 0).tolist()
        return [row for row in rows if row not in self.faults]

    def count_undrawn(self, drawn: Array) -> None:
        """Count the packed instances that have no outline, in a source that gives masks."""
        self.mended["empty masks for instances with only a box"] = int((~drawn[self._order]).sum())

    def instances(self, row: int) -> tuple[Array, dict[str, Any]]:
        """Return the numbers of a sample's instances, and copies of their columns."""
        numbers = self._order[self._starts[row] : self._starts[row + 1]]
        return numbers, {name: column[numbers] for name, column in self._table.items()}

    def at_hand(self, row: int) -> dict[str, Any]:
        return {"labels": self.instances(row)[1]["labels"]}

    def annotated(self, row: int) -> tuple[dict[str, Any], Frame | DataError]:
        """Return a sample's columns, upright, and its image's frame."""
        size = self.sizes[2 * row], self.sizes[2 * row + 1]
        file, frame = look_at(self.image(row))
        # An unreadable image is for `Decode` to report: the annotations may be all that is wanted.
        known = frame if isinstance(frame, Frame) else Frame(size, 1)
        turn = known.turn_for(size, "the size declared in its annotations", self.stored)
        numbers, columns = self.instances(row)
        columns.update(self.drawn(row, numbers, size))
        if turn > 1:
            _turn(columns, known)
        finish_outlines(columns, known.upright)
        return {"image": file, **columns}, frame

    def drawn(self, row: int, numbers: Array, size: Size) -> dict[str, Any]:
        """Return the `masks` of these instances, if there are any."""
        return {}

    def identity(self) -> Sequence[Any]:
        return self._starts, self.labels


def _turn(columns: dict[str, Any], frame: Frame) -> None:
    corners = turn_points(columns["boxes"].reshape(-1, 2, 2), frame)
    columns["boxes"] = np.sort(corners, axis=1).reshape(-1, 4)
    if (points := columns.get("keypoints")) is not None:
        labelled = points[..., 2] > 0
        points[labelled, :2] = turn_points(points[labelled, :2], frame)
    if (polygons := columns.get("polygons")) is not None:
        columns["polygons"] = polygons.with_points(turn_points(polygons.points, frame))
    if "rotated_boxes" in columns:
        columns["rotated_boxes"] = turn_points(columns["rotated_boxes"], frame)
    if "mask" in columns:
        columns["mask"] = np.ascontiguousarray(upright(columns["mask"], frame.orientation))
    if (masks := columns.get("masks")) is not None:
        turned = upright(np.moveaxis(masks, 0, -1), frame.orientation)
        columns["masks"] = np.ascontiguousarray(np.moveaxis(turned, -1, 0))


def finish_outlines(columns: dict[str, Any], size: Size) -> None:
    """Give boxes their last form, and clip polygons as boxes are, so that none covers padding."""
    columns["boxes"] = columns["boxes"].astype(np.float32)
    if "rotated_boxes" in columns:
        columns["rotated_boxes"] = rotated.from_corners(columns["rotated_boxes"]).astype(np.float32)
    polygons = columns.get("polygons")
    if polygons and kernels.polygons.count_outside(polygons.points, *map(float, size)):
        columns["polygons"] = outlines.clipped(polygons, size, np.zeros(len(polygons), np.int64))


def corners_of(box: Box | Array) -> Array:
    """Return the (4, 2) corners of an upright box, clockwise from the top left."""
    x0, y0, x1, y1 = box
    return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])


def stack_keypoints(found: dict[int, "array[float]"], count: int, points: int) -> Array:
    """Return (count, points, 3) keypoints. Instances without any have them all invisible."""
    if count * points * 3 > _MOST_BLANKS + 100 * sum(map(len, found.values())):
        raise MalformedError(
            f"{count:,} instances would each get {points:,} keypoints, which nearly none of them "
            "has. Pass keypoints=False."
        )
    stacked = np.zeros((count, points * 3), np.float32)
    for number, values in found.items():
        stacked[number, : len(values)] = values
    return stacked.reshape(count, points, 3)


def bounds(points: Sequence[float]) -> tuple[float, float, float, float]:
    """Return the box round a flat list of x and y."""
    if len(points) < 2:
        raise MalformedError("it has no box, and no polygon to make one from")
    return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])

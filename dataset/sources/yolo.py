"""YOLO's label files: boxes, polygons and poses."""

import os
from array import array
from collections.abc import Callable
from dataclasses import KW_ONLY, replace
from typing import Any

import numpy as np

from pixelmill.dataset import storage
from pixelmill.dataset.core.base import step
from pixelmill.dataset.sources.box_formats import to_corners
from pixelmill.dataset.sources.flaws import (
    NO_IMAGE,
    count_unlisted,
    note_all,
    note_repeats,
    warn_at,
)
from pixelmill.dataset.sources.instances import (
    Instances,
    Masks,
    bounds,
    corners_of,
    finish_outlines,
    instance_schema,
    stack_keypoints,
)
from pixelmill.dataset.sources.listing import Lister
from pixelmill.dataset.sources.many_files import LabelFiles
from pixelmill.dataset.sources.photo import frame_of
from pixelmill.dataset.sources.shapes import MAX_MASK_PIXELS, empty_masks, fill_polygon
from pixelmill.dataset.sources.source import Source
from pixelmill.dataset.sources.splits import Split
from pixelmill.dataset.sources.text import (
    MalformedError,
    is_comment,
    read_lines,
    to_number,
    to_whole,
)
from pixelmill.dataset.sources.yolo_config import YoloConfig
from pixelmill.dataset.sources.yolo_files import YoloFiles
from pixelmill.transforms.core.errors import DataError, brief, warn
from pixelmill.transforms.core.params import Late, NonNegative, PathText, PositiveInt, Some
from pixelmill.transforms.core.polygons import Polygons
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Array, Spec

_BARE, _MISSING = "images without a label file", "listed images that are missing"
_REPEATED, _TRACKED = "repeated label rows", "boxes with a sixth number that is not read"
_ROTATED = "polygons that look like rotated boxes"


class _Labels(Instances):
    """All is kept in shares of the image's sides, until the image is read."""

    remarks = (_ROTATED,)

    def __init__(self, root: str, config: YoloConfig, max_mask_pixels: int, rotated: bool) -> None:
        super().__init__(root, config.fence)
        self.config, names = config, config.names
        self._names = names if isinstance(names, dict) else dict(enumerate(names))
        self.numbers = {name: label for label, name in self._names.items()}
        self.masks: Masks = False
        self._max_mask_pixels, self._rotated = max_mask_pixels, rotated
        self.lines = array("q")
        self.points: dict[int, array[float]] = {}
        self.polygons, self.ends = array("d"), array("q", [0])

    def read(self, row: int, path: str, content: bytes | DataError) -> None:
        """Add the objects of one label file."""
        if isinstance(content, DataError):
            self.fault(row, path, content.cause)
            return
        place, seen = path, set()
        try:
            for line, text in read_lines(path, content):
                if is_comment(text):
                    continue
                place = f"{path}, line {line}"
                label, values = self._numbers(words := text.split())
                if (label, *values) in seen:
                    self.note(_REPEATED, place)
                seen.add((label, *values))
                if len(values) == 5 and words[5].isdecimal() and not self.config.points[0]:
                    self.note(_TRACKED, place)
                    values.pop()
                self._object(row, label, values)
                self.lines.append(line)
                self.ends.append(len(self.polygons))
        except DataError as error:
            self.fault(row, place, error.cause)

    def _numbers(self, words: list[str]) -> tuple[int, list[float]]:
        if (label := to_whole(words[0], "the class")) not in self._names:
            known = f"go from 0 to {len(self._names) - 1}"
            if isinstance(self.config.names, dict):
                known = f"has only {brief(list(self._names))}"
            raise MalformedError(f"the class is {label}, but names {known}")
        return label, [to_number(word, "each coordinate") for word in words[1:]]

    def _object(self, row: int, label: int, values: list[float]) -> None:
        count, each = self.config.points
        # No polygon has a 2, the mark of a visible keypoint, in every third place.
        if not count and len(values) % 3 == 1 and {2} <= set(values[6::3]) <= {0, 1, 2}:
            shape = [len(values) // 3 - 1, 3]
            raise MalformedError(f"it has keypoints, so data.yaml needs `kpt_shape: {shape}`")
        if not count and len(values) == 5:
            raise MalformedError(
                f"5 numbers follow the class; expected a box's 4. Remove {values[4]:g} if it is a "
                "confidence. If it is an angle, export rotated boxes as their four corners (OBB)."
            )
        if not count and len(values) >= 6 and len(values) % 2 == 0:
            if self._rotated and len(values) != 8 and values[8:] != values[:2]:
                raise MalformedError(
                    f"it is a polygon of {len(values) // 2} points, but rotated=True needs four "
                    "corners. For outlines, pass masks='polygons' instead."
                )
            self.polygons.extend(values)
            self.add_instance(row, label, bounds(values))
            return
        if len(values) != 4 + count * each:
            rest = f" and {count} keypoints of {each}" if count else ", or x and y of a polygon"
            raise MalformedError(
                f"{len(values)} numbers follow the class; expected a box's 4{rest}"
            )
        box, points = values[:4], values[4:]
        if each == 2:  # a point that is not labelled is written as zeros
            pairs = zip(points[::2], points[1::2], strict=True)
            points = [value for pair in pairs for value in (*pair, 2 * any(pair))]
        if points:
            self.points[len(self.labels)] = array("f", points)
        self.add_instance(row, label, to_corners(box, "cxcywh"))

    def outlines(self) -> Polygons:
        """Return every instance's polygon, if it has one."""
        sizes, points = np.diff(self.ends) // 2, np.reshape(self.polygons, (-1, 2))
        return Polygons(points, sizes[sizes > 0], (sizes > 0).astype(np.int64))

    def four_corners(self) -> tuple[Array, Array]:
        """Return the instances whose polygon has four corners, and those, as (N, 4, 2)."""
        starts, sizes = np.asarray(self.ends[:-1], np.int64), np.diff(self.ends)
        values = np.asarray(self.polygons)
        closed = np.flatnonzero(sizes == 10)  # some tools repeat the first corner
        first = starts[closed, None] + (0, 1)
        sizes[closed[(values[first] == values[first + 8]).all(1)]] = 8
        numbers = np.flatnonzero(sizes == 8)
        return numbers, values[starts[numbers, None] + np.arange(8)].reshape(-1, 4, 2)

    def rotated_corners(self) -> Array:
        """Return the corners of every instance: those of its polygon, or else of its box."""
        numbers, given = self.four_corners()
        corners = corners_of(np.reshape(self.corners, (-1, 4)).T).transpose(2, 0, 1)
        corners[numbers] = given
        return corners

    def looking_rotated(self) -> Array:
        """Return the instances that are tilted boxes, if nearly all polygons seem to be boxes."""
        numbers, corners = self.four_corners()
        a, b, c, d = corners.transpose(1, 0, 2)
        size = np.ptp(corners, axis=1).max(1, initial=0)
        # In shares of unequal sides a rectangle is only a parallelogram. Hands draw it roughly.
        is_box = abs(a - b + c - d).max(1, initial=0) < size / 5
        is_tilted = abs(b - a).min(1, initial=1) > size / 100
        total = np.count_nonzero(np.diff(self.ends))
        are_boxes = len(numbers) >= 0.9 * total and is_box.sum() > total / 2
        return np.asarray(numbers[is_box & is_tilted & are_boxes])

    def columns(self, row: int, path: str) -> dict[str, Any]:
        file, frame = frame_of(self.image(row))
        height, width = frame.upright
        numbers, columns = self.instances(row)
        columns["boxes"] *= (width, height, width, height)
        if "rotated_boxes" in columns:
            columns["rotated_boxes"] *= (width, height)
        if (polygons := columns.get("polygons")) is not None:
            columns["polygons"] = polygons.with_points(polygons.points * (width, height))
        finish_outlines(columns, frame.upright)
        if "keypoints" in columns:
            columns["keypoints"] *= np.array((width, height, 1), np.float32)
        if self.masks is True:
            columns["masks"] = empty_masks(len(numbers), (height, width), self._max_mask_pixels)
            for mask, number in zip(columns["masks"], numbers.tolist(), strict=True):
                if polygon := self.polygons[self.ends[number] : self.ends[number + 1]]:
                    fill_polygon(np.reshape(polygon, (-1, 2)) * (width, height), mask)
        return {"image": file, **columns}


@step("Yolo")
class Yolo(Source[_Labels]):
    """One split of the YOLO dataset that `config` describes.

    Samples have `image`, `boxes` (in pixels of the upright image), `labels`, `index` and `path`.
    Polygons add `masks`, and a `kpt_shape` adds `keypoints`, which flips exchange as `flip_idx`
    says. An image without a label file has no objects.

    Args:
        config: A `data.yaml`, Darknet's `obj.data`, a file of names such as `classes.txt`, or the
            folder that holds one.
        split: "train", "val" or another that `config` names.
        masks: True or False overrides whether there are `masks`. "polygons" gives `polygons` in
            their place, for `T.DrawMasks()` to draw at the end.
        keypoints: True or False overrides whether there are `keypoints`.
        overshoot: The share of the image's side by which a box may stick out and be clipped.
        max_mask_pixels: The most pixels that one sample's masks may have together.
        extensions: The endings of the images, in place of the usual ones.
        rotated: True reads four corners (OBB) as `rotated_boxes`, and not as masks. By default,
            files that look so give a warning, which False turns off.

    Example:
        aerial = ds.Yolo("dota/data.yaml", "train", rotated=True)
    """

    config: PathText
    split: str = Split()  # type: ignore[assignment]
    _: KW_ONLY
    masks: Masks = None
    keypoints: bool | None = None
    overshoot: NonNegative = 0.25
    max_mask_pixels: PositiveInt = MAX_MASK_PIXELS
    extensions: Late[str | Some[str] | None] = None
    rotated: Late[bool | None] = None

    @property
    def classes(self) -> list[str] | dict[int, str]:
        """The class names in label order, or by label where the numbers have gaps."""
        return self._index.config.names.copy()

    @property
    def spec(self) -> dict[str, Spec]:
        """What is known of each column of one sample. The files say which there are."""
        if None not in (self.masks, self.keypoints) or not storage.exists(
            storage.locate(self.config)
        ):
            return super().spec
        masks, keypoints = self._index.masks, "keypoints" in self._index.extras
        return dict(instance_schema(masks, keypoints, bool(self.rotated)).columns)

    @property
    def sample_schema(self) -> Schema:
        schema = instance_schema(self.masks, bool(self.keypoints), bool(self.rotated))
        return replace(schema, partial=(self.masks, self.keypoints) != (False, False))

    def _scan(self) -> _Labels:
        config = YoloConfig(storage.locate(self.config))
        entries = config.entries(self.split)
        root = os.path.dirname(entries[0])
        index = _Labels(root, config, self.max_mask_pixels, bool(self.rotated))
        lister = Lister(self.name, self.extensions)
        found = YoloFiles(entries, config, lister)
        files = found.labels
        labelled = list(filter(None, files))
        contents = LabelFiles(labelled).read(labelled)
        for path, file in zip(found.images, files, strict=True):
            row = index.add(storage.own_name(root, os.path.relpath(path, root or ".")))
            index.declare(row, 1, 1)
            if path in found.refused:
                index.fault(row, *found.refused[path])
            elif file:
                index.read(row, file, next(contents))
        stray = found.stray_labels(count_unlisted(index, lister))
        if not files:
            advice = f". {len(stray):,} label files await them: copy them in" if stray else ""
            raise lister.nothing_in(", ".join(entries), advice)
        _count_unpaired(index, found, stray)
        warn_at(0.1, "Yolo", index, _REPEATED, len(index.labels), "Each gives an object twice.")
        warn_at(
            0,
            "Yolo",
            index,
            _TRACKED,
            len(index.labels),
            "It is taken for a track's id, as CVAT writes. If it is an angle, the boxes are wrong: "
            "export rotated boxes as their four corners (OBB).",
        )

        def place(number: int) -> str:
            return f"{files[index.owners[number]]}, line {index.lines[number]}"

        self._add_outlines(index, place)
        if self.keypoints or (self.keypoints is None and config.points[0]):
            stacked = stack_keypoints(index.points, len(index.labels), config.points[0])
            index.extras["keypoints"] = stacked
            index.roles = replace(index.roles, flip_pairs=config.flip_pairs)
        index.points = {}
        index.pack(self.overshoot, place)
        if index.masks:
            index.count_undrawn(np.diff(index.ends) > 0)
        return index

    def _add_outlines(self, index: _Labels, place: Callable[[int], str]) -> None:
        has_outlines = bool(index.polygons) and not self.rotated
        index.masks = has_outlines if self.masks is None else self.masks
        if self.masks == "polygons":
            index.add_column("polygons", index.outlines())
        if self.rotated:
            index.add_column("rotated_boxes", index.rotated_corners())
        elif self.rotated is None and not self.masks:
            index.note_numbers(_ROTATED, index.looking_rotated(), place)
            masks = ", and a mask as large as the image for each" if index.masks else ""
            advice = (
                f"They become upright boxes{masks}. Pass rotated=True to get 'rotated_boxes', or "
                "rotated=False if that is what you want. Commands take --annotations rotated."
            )
            warn_at(0, "Yolo", index, _ROTATED, len(index.labels), advice)


def _count_unpaired(index: _Labels, found: YoloFiles, stray: list[str]) -> None:
    """Count the images and label files that lack one another, or come twice."""
    labels, total = dict(zip(found.images, found.labels, strict=True)), len(found.images)
    missing = set(found.missing)
    bare = [path for path in found.images if not labels[path] and path not in missing]
    note_all(index, _BARE, bare)
    note_all(index, _MISSING, found.missing)
    note_repeats(index, "images listed more than once", found.images)
    note_repeats(index, "images that share a label file with another", labels.values())
    note_all(index, NO_IMAGE, stray)
    if stray and not bare:  # or else they get the warning below, which says more
        index.dropped[NO_IMAGE] = "images"
    warn_at(0.1, "Yolo", index, _MISSING, total, "Was the dataset exported without its images?")
    if bare and stray:
        warn(
            f"Yolo: {len(bare)} images have no label file, while {len(stray)} label files, such as "
            f"{stray[0]!r}, have no image. Are they misnamed?"
        )
    elif len(bare) == total:
        folder = os.path.dirname(bare[0])
        warn(f"Yolo: no image in {folder!r} has a label file, beside it or under 'labels'")
    else:
        warn_at(0.5, "Yolo", index, _BARE, total, "They count as images with no objects.")

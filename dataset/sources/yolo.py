"""YOLO's label files: boxes, polygons and poses."""

import os
from array import array
from collections.abc import Iterator
from dataclasses import KW_ONLY, replace
from typing import Any

import numpy as np

from pixelmill.dataset.base import step
from pixelmill.dataset.sources.instances import Instances, bounds, instance_columns, stack_keypoints
from pixelmill.dataset.sources.listing import Finder, Lister
from pixelmill.dataset.sources.photo import frame_of
from pixelmill.dataset.sources.shapes import fill_polygon
from pixelmill.dataset.sources.source import Source, Split, expand, number_classes, warn
from pixelmill.dataset.sources.text import MalformedError, read_lines, to_number, to_path, to_whole
from pixelmill.dataset.sources.yolo_config import YoloConfig
from pixelmill.transforms.errors import DataError
from pixelmill.transforms.params import NonNegative, PathText
from pixelmill.transforms.schema import Schema


class _Labels(Instances):
    """All is kept in shares of the image's sides, until the image is read."""

    def __init__(self, root: str, config: YoloConfig) -> None:
        super().__init__(root)
        self.config, self.numbers = config, number_classes(config.names)
        self.masks = False
        self.lines = array("q")
        self.points: dict[int, array[float]] = {}
        self.polygons, self.ends = array("d"), array("q", [0])

    def read(self, row: int, path: str) -> None:
        """Add the objects of one label file."""
        place = path
        try:
            for line, text in read_lines(path):
                place = f"{path}, line {line}"
                self._object(row, text.split())
                self.lines.append(line)
                self.ends.append(len(self.polygons))
        except DataError as error:
            self.fault(row, place, error.cause)

    def _object(self, row: int, words: list[str]) -> None:
        label, classes = to_whole(words[0], "the class"), len(self.config.names)
        if not 0 <= label < classes:
            raise MalformedError(f"the class is {label}, but names go from 0 to {classes - 1}")
        values = [to_number(word, "each coordinate") for word in words[1:]]
        count, each = self.config.points
        if not count and len(values) >= 6 and len(values) % 2 == 0:
            self.polygons.extend(values)
            self.add_instance(row, label, bounds(values))
            return
        if len(values) != 4 + count * each:
            rest = f" and {count} keypoints of {each}" if count else ", or x and y of a polygon"
            raise MalformedError(
                f"{len(values)} numbers follow the class; expected a box's 4{rest}"
            )
        x, y, width, height, *points = values
        if each == 2:  # a point that is not labelled is written as zeros
            pairs = zip(points[::2], points[1::2], strict=True)
            points = [value for pair in pairs for value in (*pair, 2 * any(pair))]
        if points:
            self.points[len(self.labels)] = array("f", points)
        self.add_instance(
            row, label, (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        )

    def columns(self, row: int, path: str) -> dict[str, Any]:
        file, frame = frame_of(path)
        height, width = frame.upright
        numbers, columns = self.instances(row)
        columns["boxes"] = (columns["boxes"] * (width, height, width, height)).astype(np.float32)
        if "keypoints" in columns:
            columns["keypoints"] *= np.array((width, height, 1), np.float32)
        if self.masks:
            columns["masks"] = np.zeros((len(numbers), height, width), np.uint8)
            for mask, number in zip(columns["masks"], numbers.tolist(), strict=True):
                if polygon := self.polygons[self.ends[number] : self.ends[number + 1]]:
                    fill_polygon(np.reshape(polygon, (-1, 2)) * (width, height), mask)
        return {"image": file, **columns}


@step("Yolo")
class Yolo(Source[_Labels]):
    """One split of the dataset that `config`, a YOLO `data.yaml`, describes.

    Samples have `image`, `boxes` (in pixels of the upright image), `labels`, `index` and `path`.
    Polygons add `masks`, and a `kpt_shape` adds `keypoints`, which flips exchange as `flip_idx`
    says; False for either leaves it out. An image without a label file has no objects.
    `overshoot` is as for `Coco`.
    """

    config: PathText
    split: str = Split()  # type: ignore[assignment]
    _: KW_ONLY
    masks: bool | None = None
    keypoints: bool | None = None
    overshoot: NonNegative = 0.25

    @property
    def classes(self) -> list[str]:
        """The class names in label order."""
        return list(self._index.config.names)

    @property
    def _schema(self) -> Schema:
        return Schema(instance_columns(), partial=(self.masks, self.keypoints) != (False, False))

    def _scan(self) -> _Labels:
        config = YoloConfig(expand(self.config))
        entries = config.entries(self.split)
        index = _Labels(os.path.dirname(entries[0]), config)
        finder, files = Finder([".txt"]), []
        for path in (path for entry in entries for path in self._images(entry)):
            row = index.add(os.path.relpath(path, os.path.dirname(entries[0]) or "."))
            index.declare(row, 1, 1)
            files.append(_label_file(path, finder))
            if files[row]:
                index.read(row, files[row])
        if not files:
            raise Lister(self.name).nothing_in(", ".join(entries))
        if not any(files):
            warn(f"Yolo: no image in {entries} has a label file, beside it or under 'labels'")
        index.mended["images without a label file"] = files.count("")
        index.masks = bool(index.polygons) if self.masks is None else self.masks
        if self.keypoints or (self.keypoints is None and config.points[0]):
            stacked = stack_keypoints(index.points, len(index.labels), config.points[0])
            index.extras["keypoints"] = stacked
            index.roles = replace(index.roles, flip_pairs=config.flip_pairs or None)
        index.points = {}
        index.pack(self.overshoot, lambda n: f"{files[index.owners[n]]}, line {index.lines[n]}")
        if index.masks:
            index.count_undrawn(np.diff(index.ends) > 0)
        return index

    def _images(self, entry: str) -> Iterator[str]:
        if os.path.isdir(entry):
            yield from Lister(self.name).walk(entry)
            return
        for _, line in read_lines(entry):
            path = os.path.normpath(os.path.join(os.path.dirname(entry), to_path(line)))
            yield (
                to_path(line)
                if os.path.exists(to_path(line)) and not os.path.exists(path)
                else path
            )


def _label_file(image: str, finder: Finder) -> str:
    """Return the labels' path: with the last folder `images` as `labels`, or beside the image."""
    stem = os.path.splitext(os.path.abspath(image))[0]
    parts = stem.split(os.sep)
    for at in [at for at, part in enumerate(parts[:-1]) if part.lower() == "images"][-1:]:
        for name in ("labels", "Labels"):
            if found := finder.find(os.sep.join([*parts[:at], name, *parts[at + 1 :]])):
                return found
    return finder.find(stem) or ""

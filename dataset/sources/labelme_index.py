"""The images and objects of a folder of Labelme's files."""

import os
from array import array
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from pixelmill.dataset import storage
from pixelmill.dataset.sources import labelme_file
from pixelmill.dataset.sources.classes import label_of, number_classes, sort_classes, to_name
from pixelmill.dataset.sources.flaws import NO_IMAGE, warn_at
from pixelmill.dataset.sources.instances import Instances, Masks, corners_of, stack_keypoints
from pixelmill.dataset.sources.keypoint_names import mirror_order
from pixelmill.dataset.sources.labelme_file import Document, EmbeddedImage, Shape
from pixelmill.dataset.sources.labelme_objects import (
    BACKGROUND,
    IGNORE,
    Object,
    grouped_points,
    objects_of,
)
from pixelmill.dataset.sources.listing import Finder, Lister, folded, is_image, is_junk
from pixelmill.dataset.sources.many_files import LabelFiles
from pixelmill.dataset.sources.packed import PackedText
from pixelmill.dataset.sources.paths import Fence, tails
from pixelmill.dataset.sources.photo import Size
from pixelmill.dataset.sources.rings import PolygonList
from pixelmill.dataset.sources.shapes import check_mask_pixels
from pixelmill.dataset.sources.text import MalformedError
from pixelmill.transforms.backends.annotations.outlines import draw
from pixelmill.transforms.codecs.file import File
from pixelmill.transforms.core.errors import DataError, ParameterError, brief
from pixelmill.transforms.core.spec import Array

_IGNORED = 255  # in a mask of classes, as Pascal VOC has it
_OTHER_JSON = "JSON files that are not Labelme's"
_NO_OBJECT = f"shapes labelled {IGNORE} or {BACKGROUND}"
_POINTS = "points read as objects (keypoints= makes them keypoints)"
_MOVED = "images found in another place than listed"
_MISNAMED = "files whose imagePath is not the image of their own name"


class LabelmeOptions(NamedTuple):
    """The fields of `Labelme` that say how its files are read."""

    masks: Masks
    keypoints: Sequence[str] | bool | None
    rotated: bool
    semantic: bool
    embedded: bool
    line_width: float
    frame: str
    overshoot: float
    max_mask_pixels: int


class LabelmeIndex(Instances):
    """A sample for each JSON file. All shapes are kept as polygons."""

    remarks = (_OTHER_JSON, _NO_OBJECT, _POINTS, _MISNAMED)

    def __init__(
        self, place: str, classes: Sequence[str] | Mapping[str, int], options: LabelmeOptions
    ) -> None:
        lister, is_file = Lister("Labelme", ".json"), place.lower().endswith(".json")
        root = os.path.dirname(place) if is_file else place
        super().__init__(root, Fence(root), options.frame == "stored")
        self.options, self._places = options, PackedText()
        # For each sample, the JSON file that holds its image, or "".
        self._holders = PackedText()
        read = self._read([place] if is_file else list(lister.walk(place)))
        if not read:
            raise ParameterError(
                f"Labelme: found no JSON file with 'shapes' in {place!r}. Pass the folder in which "
                "Labelme saved its files."
            )
        sound = [one for one in read.values() if isinstance(one, Document)]
        self.keypoint_names = self._keypoint_names(sound)
        objects = self._add_samples(read)
        self.measure()
        self.numbers = self._numbers(classes, objects)
        self._add_objects(objects)
        self.flag_names, self.flags = _flag_table([_flags_of(one) for one in read.values()])
        if options.semantic:
            self._add_layers(read.values())
        self.pack(options.overshoot, self._places.__getitem__)
        self._count_unpaired(lister.ignored, list(read))

    def _read(self, paths: list[str]) -> dict[str, Document | DataError]:
        read: dict[str, Document | DataError] = {}
        contents = LabelFiles(paths, labelme_file.without_image).read(paths)
        for path, content in zip(paths, contents, strict=True):
            try:
                if isinstance(content, DataError):
                    raise content
                if document := labelme_file.parse(path, content, self.options.line_width):
                    read[path] = document
                else:
                    self.note(_OTHER_JSON, path)
            except DataError as error:
                read[path] = error
        return read

    def _keypoint_names(self, documents: list[Document]) -> list[str]:
        if not isinstance(given := self.options.keypoints, bool | None):
            return list(map(to_name, given))
        names = {name for one in documents for name in grouped_points(one.shapes)}
        if given:
            names = {s.label for one in documents for s in one.shapes if s.kind == "point"}
        return sort_classes(names, self.root)

    def _add_samples(self, read: dict[str, Document | DataError]) -> list[list[Object]]:
        finder, found = Finder(self.root, self.fence), []
        for row, (path, document) in enumerate(read.items()):
            name = storage.own_name(self.root, self.relative(path))
            holder, size, objects = "", (0, 0), []
            try:
                if isinstance(document, DataError):
                    raise document
                size, objects = document.size, self._objects(document.shapes)
                image = self._find_image(finder, name, document)
                if document.embeds_image and (self.options.embedded or not image):
                    holder = path
                elif not image:
                    self.note(NO_IMAGE, path)
                    listed = document.image or os.path.basename(name)[: -len("json")] + "jpg"
                    image = os.path.join(os.path.dirname(name), listed)
                name = image or name
            except DataError as error:
                self.fault(row, path, error.cause)
            self.add(name)
            self._holders.append(holder)
            self.declare(row, *size)
            found.append(objects)
        return found

    def _objects(self, shapes: list[Shape]) -> list[Object]:
        for shape in shapes:
            if shape.label in (IGNORE, BACKGROUND):
                self.note(_NO_OBJECT, shape.place)
            elif not shape.rings:
                self.drop("objects", "shapes without an inside dropped", shape.place)
            elif shape.kind == "point" and shape.label not in self.keypoint_names:
                self.note(_POINTS, shape.place)
        if self.options.keypoints is False:
            shapes = [s for s in shapes if s.kind != "point" or s.label not in self.keypoint_names]
        return objects_of(shapes, self.keypoint_names)

    def _find_image(self, finder: Finder, file: str, document: Document) -> str:
        """Return the name of a file's image, or "". Files get renamed and moved in pairs."""
        folder, stem = os.path.dirname(file), file[: -len(".json")]
        listed = os.path.normpath(os.path.join(folder, document.image))
        exact = (finder.existing(listed) or listed) if document.image else ""
        if exact and finder.is_file(exact):
            if PurePath(folded(exact)).stem != PurePath(folded(file)).stem and finder.find(stem):
                self.note(_MISNAMED, file)
            return exact
        ends = tails(document.image)
        near = (folder, os.path.normpath(os.path.join(folder, "../images")), "images")
        others = (os.path.join(one, end) for end in ends for one in near)
        moved = filter(finder.is_file, filter(None, map(finder.existing, others)))
        image = finder.find(stem) or next(moved, "")
        self.note(_MOVED, file, bool(image))
        return image

    def _numbers(
        self, given: Sequence[str] | Mapping[str, int], objects: list[list[Object]]
    ) -> dict[str, int]:
        names = given or sort_classes((one.label for own in objects for one in own), self.root)
        if not isinstance(names, Mapping):
            names = [name for name in names if name != IGNORE]
            if self.options.semantic and names[:1] not in ([BACKGROUND], ["background"]):
                names = [BACKGROUND, *(name for name in names if name != BACKGROUND)]
        return number_classes(names)

    def _add_objects(self, objects: list[list[Object]]) -> None:
        options, added, outlines = self.options, list[Object](), PolygonList()
        corners: list[Array] = []
        for row, own in enumerate(objects):
            for one in own:
                try:
                    label = label_of(one.label, self.numbers)
                    corners += [_corners(one)] if options.rotated else []
                except MalformedError as error:
                    self.fault(row, one.first.place, error.cause)
                    break
                self.add_instance(row, label, one.box_within(*self.sizes[2 * row : 2 * row + 2]))
                self._places.append(one.first.place)
                outlines.append([ring.ravel().tolist() for ring in one.rings])
                added.append(one)
        self.outlines = outlines.packed()
        self.masks = options.masks
        if self.masks is None:
            kinds = {shape.kind for one in added for shape in one.shapes} - {"rectangle"}
            self.masks = bool(kinds) and not (options.rotated or options.semantic)
        if self.masks == "polygons":
            self.add_column("polygons", self.outlines)
        if options.rotated:
            self.add_column("rotated_boxes", np.reshape(corners, (-1, 4, 2)))
        if options.keypoints or (self.keypoint_names and options.keypoints is None):
            self._add_keypoints(added)
        self.shape_flag_names, flags = _flag_table([_flags_of_object(one) for one in added])
        if self.shape_flag_names:
            self.add_column("shape_flags", flags, "instance")

    def _add_keypoints(self, objects: list[Object]) -> None:
        names, found = self.keypoint_names, {}
        for number, one in enumerate(objects):
            if points := one.points:
                rows = ((*points[n].points[0], 2) if n in points else (0, 0, 0) for n in names)
                found[number] = array("f", [value for row in rows for value in row])
        self.extras["keypoints"] = stack_keypoints(found, len(objects), len(names))
        self.roles = self.roles.vary(mirror_order=mirror_order(names))

    def _add_layers(self, documents: Iterable[Document | DataError]) -> None:
        """Keep every shape with its class, in the order in which they are painted."""
        highest = max(self.numbers.values(), default=0)
        self.mask_dtype = "uint8" if highest < _IGNORED else "int32"
        values = {BACKGROUND: 0, IGNORE: _IGNORED if highest < _IGNORED else -1, **self.numbers}
        layers, self._layer_values, self._layer_ends = PolygonList(), array("q"), array("q", [0])
        for document in documents:
            for shape in document.shapes if isinstance(document, Document) else ():
                is_keypoint = shape.kind == "point" and shape.label in self.keypoint_names
                if shape.label in values and not is_keypoint:
                    layers.append([ring.ravel().tolist() for ring in shape.rings])
                    self._layer_values.append(values[shape.label])
            self._layer_ends.append(len(self._layer_values))
        self._layers = layers.packed()

    def _count_unpaired(self, others: list[str], files: list[str]) -> None:
        taken = {os.path.splitext(name)[0] for name in self.names.take(list(range(len(self))))}
        for path in filter(is_image, others):
            name = self.relative(path)
            if os.path.splitext(name)[0] not in taken and not is_junk(os.path.basename(name)):
                self.drop("images", "images without a JSON file left out", path)
        warn_at(0.1, "Labelme", self, NO_IMAGE, len(files), "Reading their images will fail.")
        advice = "As in Labelme, imagePath counts. If the files were renamed or copied, mend it."
        warn_at(0, "Labelme", self, _MISNAMED, len(files), advice)

    def image(self, row: int) -> File:
        holder = self._holders[row]
        return EmbeddedImage(self.path(row), holder) if holder else super().image(row)

    def has_image_file(self, row: int) -> bool:
        return not self._holders[row]

    def spans(self, row: int) -> Sequence[storage.Span]:
        return [storage.Span(holder)] if (holder := self._holders[row]) else super().spans(row)

    def drawn(self, row: int, numbers: Array, size: Size) -> dict[str, Any]:
        columns = {}
        if self.masks is True:
            check_mask_pixels(len(numbers), size, self.options.max_mask_pixels)
            columns["masks"] = draw(self.outlines[numbers], *size)
        if self.options.semantic:
            check_mask_pixels(1, size, self.options.max_mask_pixels)
            columns["mask"] = mask = np.zeros(size, self.mask_dtype)
            for layer in range(self._layer_ends[row], self._layer_ends[row + 1]):
                inside = draw(self._layers[layer : layer + 1], *size)[0].view(bool)
                np.copyto(mask, self._layer_values[layer], where=inside)
        return columns

    def _flags(self, row: int) -> dict[str, Any]:
        return {"flags": self.flags[row].copy()} if self.flag_names else {}

    def at_hand(self, row: int) -> dict[str, Any]:
        return super().at_hand(row) | self._flags(row)

    def columns(self, row: int, path: str) -> dict[str, Any]:
        return self.annotated(row)[0] | self._flags(row)


def _corners(one: Object) -> Array:
    """Return the four corners of an object that is to be a rotated box."""
    if not (rings := one.rings):
        return corners_of(one.box)
    if len(rings) > 1 or len(rings[0]) != 4:
        raise MalformedError(
            f"rotated=True needs one shape of four corners for each object, but {brief(one.label)} "
            f"is a {one.first.kind} of {sum(map(len, rings))}. Pass masks='polygons' instead."
        )
    return rings[0]


def _flags_of(document: Document | DataError) -> dict[str, bool]:
    return document.flags if isinstance(document, Document) else {}


def _flags_of_object(one: Object) -> dict[str, bool]:
    names = {name for shape in one.shapes for name in shape.flags}
    return {name: any(shape.flags.get(name) for shape in one.shapes) for name in names}


def _flag_table(flags: list[dict[str, bool]]) -> tuple[list[str], Array]:
    """Return the sorted names of some sets of flags, and a row of booleans for each set."""
    names = sorted({name for own in flags for name in own})
    table = np.zeros((len(flags), len(names)), bool)
    numbers = {name: number for number, name in enumerate(names)}
    for row, own in zip(table, flags, strict=True):
        row[[numbers[name] for name, on in own.items() if on]] = True
    return names, table

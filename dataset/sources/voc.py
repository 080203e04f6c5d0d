"""Pascal VOC's XML annotations and palette masks."""

import glob
import os
from dataclasses import KW_ONLY
from typing import Any, Literal, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from pixelmill.dataset.base import step
from pixelmill.dataset.sources.instances import FLAGS, Instances, instance_columns
from pixelmill.dataset.sources.listing import Finder, Lister, is_image
from pixelmill.dataset.sources.packed import PackedText
from pixelmill.dataset.sources.photo import fitted_mask
from pixelmill.dataset.sources.source import (
    Classes,
    ClassNames,
    Source,
    Split,
    expand,
    number_classes,
)
from pixelmill.dataset.sources.text import (
    MalformedError,
    read_lines,
    refuse_lookalikes,
    to_flag,
    to_name,
    to_number,
    to_path,
    to_whole,
)
from pixelmill.transforms.codecs import File
from pixelmill.transforms.errors import DataError, ParameterError, brief, suggest
from pixelmill.transforms.params import NonNegative, PathText
from pixelmill.transforms.roles import USUAL_ROLES
from pixelmill.transforms.schema import Schema
from pixelmill.transforms.spec import ENCODED

_PASCAL = (
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair"),
    *("cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa"),
    *("train", "tvmonitor"),
)


class _Annotations(Instances):
    def __init__(self, root: str, stored: bool, flags: list[str]) -> None:
        super().__init__(root, stored)
        self.masks, self.places = PackedText(), PackedText()
        self.flags: dict[str, list[bool]] = {tag: [] for tag in flags}

    def read(self, row: int, path: str, origin: int) -> tuple[int, int]:
        """Add one file's objects, and return the height and width that it declares."""
        place = path
        try:
            root = _parse(path)
            size = [to_whole(_text(root, f"size/{s}") or 0, s) for s in ("height", "width")]
            for item in root.findall("object"):
                place, name = f"{path}, line {item.get('line')}", to_name(_text(item, "name"))
                if name not in self.numbers:
                    near = suggest(name, self.numbers)
                    raise MalformedError(f"the name {brief(name)} is not among the classes.{near}")
                tags = ("xmin", "ymin", "xmax", "ymax")
                x0, y0, x1, y1 = (to_number(_text(item, f"bndbox/{tag}"), tag) for tag in tags)
                for tag, flag in [(tag, to_flag(_text(item, tag), tag)) for tag in self.flags]:
                    self.flags[tag].append(flag)
                self.add_instance(row, self.numbers[name], (x0 - origin, y0 - origin, x1, y1))
                self.places.append(place)
        except DataError as error:
            self.fault(row, place, error.cause)
            return 0, 0
        return size[0], size[1]

    def columns(self, row: int, path: str) -> dict[str, Any]:
        columns, frame = self.annotated(row, path)
        if self.masks:
            columns["mask"] = fitted_mask(self.masks[row], frame, self.stored)
        return columns


def _parse(path: str) -> Element:
    """Return an XML file's tree, with tags in lower case and the line of each."""

    def start(tag: str, attributes: Any) -> None:
        builder.start(tag.lower(), {"line": str(parser.CurrentLineNumber)})

    def refuse(*declared: Any) -> NoReturn:
        raise ValueError(f"line {parser.CurrentLineNumber} declares an entity, which is never read")

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EntityDeclHandler = start, refuse
    parser.EndElementHandler = lambda tag: builder.end(tag.lower())
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(File(path).read(), True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise MalformedError(f"cannot read the XML: {error}") from None
    if (root := builder.close()).tag != "annotation":
        raise MalformedError(f"its outermost tag must be <annotation>; got {brief(root.tag)}")
    return root


def _text(element: Element, tag: str) -> str:
    return element.findtext(tag, "").strip()


@step("Voc")
class Voc(Source[_Annotations]):
    """A dataset laid out as Pascal VOC is. `root` holds ImageSets, JPEGImages and Annotations.

    Samples have `image`, `boxes`, `labels`, `difficult`, `index` and `path`, and a `mask` if the
    split has one for every image. `split` names a list in ImageSets/Main or, failing that or with
    `masks=True`, in ImageSets/Segmentation. Label 0 is the background, as in the masks; then come
    Pascal's twenty classes or, if there are others, all the files' names sorted. `classes` sets
    another order, and `numbering="split"` numbers only the split's own names, sorted, from 0.
    `truncated` adds that flag as a column.

    The files count pixels from 1, so `xmin` and `ymin` lose 1, unless `origin` is 0. `frame` and
    `overshoot` are as for `Coco`.
    """

    root: PathText
    split: str = Split()  # type: ignore[assignment]
    _: KW_ONLY
    classes: ClassNames = Classes()  # type: ignore[assignment]
    numbering: Literal["dataset", "split"] = "dataset"
    truncated: bool = False
    masks: bool | None = None
    origin: Literal[0, 1] = 1
    frame: Literal["auto", "stored"] = "auto"
    overshoot: NonNegative = 0.25

    @property
    def _flags(self) -> list[str]:
        return ["difficult", "truncated"] if self.truncated else ["difficult"]

    @property
    def _schema(self) -> Schema:
        others = dict.fromkeys(self._flags, FLAGS) | ({"mask": ENCODED} if self.masks else {})
        roles = USUAL_ROLES.declare(dict.fromkeys(self._flags, "instance"))
        return Schema(instance_columns(**others), roles, partial=self.masks is None)

    def _scan(self) -> _Annotations:
        root, listing = self._locate()
        index = _Annotations(root, self.frame == "stored", self._flags)
        index.roles = self._schema.roles
        folder = os.path.join(root, "Annotations")
        files = list(Lister(self.name, [".xml"]).walk(folder)) if os.path.isdir(folder) else []
        images, xml, masks = Finder(), Finder([".xml"]), []
        stems = {
            line: os.path.splitext(to_path(text))[0] if is_image(text) else to_path(text)
            for line, text in read_lines(listing)
        }
        if not (classes := vars(self)["classes"]) and self.numbering == "split":
            own = [xml.find(os.path.join(folder, stem)) for stem in stems.values()]
            classes = _names_in([path for path in own if path], folder)
        elif not classes:
            names = [name for name in _names_in(files, folder) if name != "background"]
            classes = _PASCAL if set(names) <= set(_PASCAL) else ["background", *names]
        index.numbers = number_classes(classes)
        for line, stem in stems.items():
            image = images.find(name := os.path.join(root, "JPEGImages", stem))
            row, size = index.add(index.relative(image or f"{name}.jpg")), (0, 0)
            masks.append(images.find(os.path.join(root, "SegmentationClass", stem)))
            if path := xml.find(os.path.join(folder, stem)):
                size = index.read(row, path, self.origin)
            elif not masks[-1] and files:
                index.fault(row, f"{listing}, line {line}", f"Annotations has no {stem + '.xml'!r}")
            if self.masks and not masks[-1]:
                index.fault(row, f"{listing}, line {line}", f"SegmentationClass has no {stem!r}")
            index.declare(row, *size)
        if not index.names or not (files or any(masks)):
            raise DataError("it lists nothing in Annotations or SegmentationClass", path=listing)
        if self.masks or (self.masks is None and all(masks)):
            index.masks = PackedText(path or "" for path in masks)
        index.extras = {tag: np.array(flags, bool) for tag, flags in index.flags.items()}
        index.pack(self.overshoot, index.places.__getitem__)
        return index

    def _locate(self) -> tuple[str, str]:
        """Return the folder that holds ImageSets, and the split's list there."""
        given = expand(self.root)
        for below in ("", "VOC*", "VOCdevkit/VOC*"):
            if found := glob.glob(os.path.join(glob.escape(given), below, "ImageSets")):
                break
        if len(found) != 1:
            raise ParameterError(
                f"Voc: root must hold one folder ImageSets; {given!r} has {sorted(found) or 'none'}"
            )
        for task in ("Segmentation", "Main")[:: 1 if self.masks else -1]:
            if path := Finder([".txt"]).find(os.path.join(found[0], task, self.split)):
                return os.path.dirname(found[0]), path
        lists = {os.path.basename(p)[:-4] for p in Lister(self.name, [".txt"]).walk(found[0])}
        raise ParameterError(
            f"Voc: {found[0]!r} has no split {self.split!r} in Main or Segmentation. "
            f"It has {brief(sorted(lists, key=len))}"
        )


def _names_in(files: list[str], folder: str) -> list[str]:
    """Return the names of the objects in these files, sorted."""
    names: set[str] = set()
    for path in files:
        try:
            names.update(to_name(_text(item, "name")) for item in _parse(path).findall("object"))
        except DataError:
            continue  # it is reported with its sample
    ordered = sorted(names - {""})
    refuse_lookalikes(ordered, folder)
    return ordered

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
_ROLES = USUAL_ROLES.declare({"difficult": "instance"})


class _Annotations(Instances):
    def __init__(self, root: str, stored: bool) -> None:
        super().__init__(root, stored)
        self.roles, self.masks = _ROLES, PackedText()
        self.places, self.difficult = PackedText(), list[bool]()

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
                self.difficult.append(to_flag(_text(item, "difficult"), "difficult"))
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
    another order.

    The files count pixels from 1, so `xmin` and `ymin` lose 1, unless `origin` is 0. `frame` and
    `overshoot` are as for `Coco`.
    """

    root: PathText
    split: str = Split()  # type: ignore[assignment]
    _: KW_ONLY
    classes: ClassNames = Classes()  # type: ignore[assignment]
    masks: bool | None = None
    origin: Literal[0, 1] = 1
    frame: Literal["auto", "stored"] = "auto"
    overshoot: NonNegative = 0.25

    @property
    def _schema(self) -> Schema:
        columns = instance_columns(difficult=FLAGS, **({"mask": ENCODED} if self.masks else {}))
        return Schema(columns, _ROLES, partial=self.masks is None)

    def _scan(self) -> _Annotations:
        root, listing = self._locate()
        index = _Annotations(root, self.frame == "stored")
        folder = os.path.join(root, "Annotations")
        files = list(Lister(self.name, [".xml"]).walk(folder)) if os.path.isdir(folder) else []
        index.numbers = number_classes(vars(self)["classes"] or _class_names(files, folder))
        images, xml, masks = Finder(), Finder([".xml"]), []
        for line, text in read_lines(listing):
            stem = os.path.splitext(to_path(text))[0] if is_image(text) else to_path(text)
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
        index.extras["difficult"] = np.array(index.difficult, bool)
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


def _class_names(files: list[str], folder: str) -> list[str]:
    """Return the classes of all the splits, so that they agree on the labels."""
    names: set[str] = set()
    for path in files:
        try:
            names.update(to_name(_text(item, "name")) for item in _parse(path).findall("object"))
        except DataError:
            continue  # it is reported with its sample
    ordered = sorted(names - {"", "background"})
    refuse_lookalikes(ordered, folder)
    return list(_PASCAL) if set(ordered) <= set(_PASCAL) else ["background", *ordered]

"""Pascal VOC's XML annotations and palette masks."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import KW_ONLY
from functools import partial
from typing import Any, Literal

import numpy as np

from pixelmill.dataset import storage
from pixelmill.dataset.core.base import step
from pixelmill.dataset.sources.classes import (
    Classes,
    ClassNames,
    label_of,
    number_classes,
    sort_classes,
    to_name,
)
from pixelmill.dataset.sources.flaws import (
    NO_IMAGE,
    NO_LABELS,
    count_unlisted,
    how_to_list,
    note_all,
    note_repeats,
    warn_at,
)
from pixelmill.dataset.sources.instances import FLAGS, Instances, instance_columns
from pixelmill.dataset.sources.listing import Lister
from pixelmill.dataset.sources.many_files import LabelFiles
from pixelmill.dataset.sources.mask_files import LOSSY, check_masks
from pixelmill.dataset.sources.packed import PackedText
from pixelmill.dataset.sources.photo import fitted_mask
from pixelmill.dataset.sources.source import Source
from pixelmill.dataset.sources.splits import Split
from pixelmill.dataset.sources.text import read_start, to_flag, to_whole
from pixelmill.dataset.sources.voc_labelmap import Labelmap, is_colour_png
from pixelmill.dataset.sources.voc_layout import VocLayout
from pixelmill.dataset.sources.voc_xml import box_of, parse, text_of
from pixelmill.transforms.core.errors import DataError, brief, warn
from pixelmill.transforms.core.params import Late, NonNegative, PathText, Some
from pixelmill.transforms.core.roles import USUAL_ROLES
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import ENCODED, Spec

_PASCAL = (
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair"),
    *("cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa"),
    *("train", "tvmonitor"),
)
_REPEATED, _UNLISTED = "repeated objects", "XML files that no list names"
_SOME_MASKS = "masks left out because other images have none"


class _Annotations(Instances):
    labelmap: Labelmap | None = None

    def __init__(self, layout: VocLayout, stored: bool, flags: list[str]) -> None:
        super().__init__(layout.root, layout.fence, stored)
        self.masks, self.places = PackedText(), PackedText()
        self.flags: dict[str, list[bool]] = {tag: [] for tag in flags}

    def read(self, row: int, path: str, content: bytes | DataError, origin: int) -> tuple[int, int]:
        """Add one file's objects, and return the height and width that it declares."""
        place, seen = path, set()
        try:
            root = parse(path, content)
            size = [to_whole(text_of(root, f"size/{s}") or 0, s) for s in ("height", "width")]
            for item in root.iter("object"):
                place = f"{path}, line {item.get('line')}"
                label = label_of(to_name(text_of(item, "name")), self.numbers)
                box, rotated = box_of(item, origin)
                self.note("rotated boxes made upright", place, rotated)
                self.note(_REPEATED, place, (label, box) in seen)
                seen.add((label, box))
                for tag, flag in [(tag, to_flag(text_of(item, tag), tag)) for tag in self.flags]:
                    self.flags[tag].append(flag)
                self.add_instance(row, label, box)
                self.places.append(place)
        except DataError as error:
            self.fault(row, place, error.cause)
            return 0, 0
        return size[0], size[1]

    def mask_path(self, row: int) -> str:
        return self.masks[row] if self.masks else ""

    def columns(self, row: int, path: str) -> dict[str, Any]:
        columns, frame = self.annotated(row)
        if self.masks:
            known = self.labelmap
            convert = partial(known.to_numbers, numbers=self.numbers) if known else None
            columns["mask"] = fitted_mask(
                self.masks[row], frame, self.stored, convert, reported=LOSSY in self.mended
            )
        return columns


@step("Voc")
class Voc(Source[_Annotations]):
    """A dataset laid out as Pascal VOC is.

    Samples have `image`, `boxes`, `labels`, `difficult`, `index` and `path`, and a `mask` if the
    split has one for every image. Label 0 is the background, as in the masks. Then come Pascal's
    twenty classes or, if there are others, all the files' names sorted.

    Args:
        root: The folder that holds ImageSets, JPEGImages and Annotations.
        split: The name of a list in ImageSets/Main or, failing that, in ImageSets/Segmentation.
            Without ImageSets, the samples are the XML files in the split's folder, or in `root`.
        classes: Another order of the classes.
        numbering: "split" numbers only the split's own names, sorted, from 0.
        truncated: Whether to add the files' `truncated` flag as a column.
        masks: True takes the list from ImageSets/Segmentation, and gives masks. False gives none.
        origin: The number of the first pixel in the files. With 1, `xmin` and `ymin` lose 1.
        frame: "stored" if the annotations were made on photos before their EXIF rotation. "auto"
            takes them to be so where the declared size fits only the stored image.
        overshoot: The share of the image's side by which a box may stick out and be clipped.
        extensions: The endings of the images to read, in place of the usual ones.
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
    extensions: Late[str | Some[str] | None] = None

    @property
    def _flags(self) -> list[str]:
        return ["difficult", "truncated"] if self.truncated else ["difficult"]

    @property
    def spec(self) -> dict[str, Spec]:
        """What is known of each column of one sample. The files say whether there is a mask."""
        found = (
            self.masks is None and storage.exists(storage.locate(self.root)) and self._index.masks
        )
        return super().spec | ({"mask": ENCODED} if found else {})

    @property
    def sample_schema(self) -> Schema:
        others = dict.fromkeys(self._flags, FLAGS) | ({"mask": ENCODED} if self.masks else {})
        roles = USUAL_ROLES.declare(dict.fromkeys(self._flags, "instance"))
        return Schema(instance_columns(**others), roles, partial=self.masks is None)

    def _scan(self) -> _Annotations:
        lister = Lister(self.name, self.extensions)
        layout = VocLayout(storage.locate(self.root), self.split, bool(self.masks), lister)
        entries = layout.entries
        if not any(entry.xml or entry.mask for entry in entries):
            first = f". It starts with {brief(entries[0].stem)}" if entries else ""
            raise DataError(f"it names no XML file and no mask{first}", path=layout.origin)
        index = _Annotations(layout, self.frame == "stored", self._flags)
        index.roles = self.sample_schema.roles
        index.labelmap = Labelmap(layout.labelmap) if layout.labelmap else None
        drawn = index.labelmap.names if index.labelmap else []
        own = [layout.path(entry.xml) for entry in entries if entry.xml]
        of_all = self.numbering == "dataset" and not self._given_classes
        naming = list(map(layout.path, layout.all_xml)) if of_all else own
        files = LabelFiles(naming)
        names = self._given_classes or self._classes(_names_in(layout.root, naming, files), drawn)
        index.numbers = number_classes(names)
        index.names.extend([entry.image for entry in entries])
        cure, contents = "", files.read(own)
        for row, (stem, place, image, xml, mask) in enumerate(entries):
            size = 0, 0
            if unread := layout.unread.get(image):
                cure = cure or how_to_list(list(layout.unread.values()), index)
                index.fault(row, place, f"its image {unread!r} is left out for its ending. {cure}")
            if xml:
                size = index.read(row, layout.path(xml), next(contents), self.origin)
            elif not mask and layout.all_xml:
                index.fault(row, place, f"Annotations has no {brief(stem + '.xml')}")
            if self.masks and not mask:
                index.fault(row, place, f"SegmentationClass has no {brief(stem)}")
            index.declare(row, *size)
        index.measure()
        count_unlisted(index, lister)
        _count_unpaired(index, layout)
        if self.masks is not False:
            self._add_masks(index, layout)
        index.extras = {tag: np.array(flags, bool) for tag, flags in index.flags.items()}
        index.pack(self.overshoot, index.places.__getitem__)
        return index

    def _add_masks(self, index: _Annotations, layout: VocLayout) -> None:
        paths = [entry.mask and layout.path(entry.mask) for entry in layout.entries]
        found = list(filter(None, paths))
        if not (self.masks or all(paths)):
            note_all(index, _SOME_MASKS, found)
            advice = "With masks=True, the images that lack one are malformed, and can be skipped."
            warn_at(0.5, "Voc", index, _SOME_MASKS, len(paths), advice)
            return
        index.masks = PackedText(paths)
        drawn = index.labelmap.names if index.labelmap else []
        named = self.masks and self._given_classes and not drawn
        check_masks(self.name, index, found, set(index.numbers.values()) if named else ())
        clash = any(index.numbers.get(name) != number for number, name in enumerate(drawn))
        if clash and found and not is_colour_png(read_start(found[0], 32)):
            warn(
                f"Voc: {layout.labelmap!r} numbers the classes of the masks otherwise than "
                f".classes does. Pass classes={drawn}."
            )

    def _classes(self, names: list[str], drawn: list[str]) -> Sequence[str]:
        """Return the classes that the XML files name, and then those that only masks have."""
        if self.numbering == "split":
            return names
        names = [name for name in names if name != "background"]
        if drawn and not names:
            return drawn
        boxed = _PASCAL if set(names) <= set(_PASCAL) else ["background", *names]
        return list(dict.fromkeys([*boxed, *drawn]))


def _count_unpaired(index: _Annotations, layout: VocLayout) -> None:
    """Count the images and XML files that lack one another, or come twice."""
    entries, total, path = layout.entries, len(layout.entries), layout.path
    for name in layout.unannotated:
        index.drop("images", "images without an XML file left out", path(name))
    lost = (entry for entry in entries if entry.image in layout.missing)
    note_all(index, NO_IMAGE, (path(e.xml or e.mask) for e in lost if e.xml or e.mask))
    bare = (entry for entry in entries if not entry.xml and (layout.all_xml or not entry.mask))
    note_all(index, NO_LABELS, (path(e.image) for e in bare if e.image not in layout.missing))
    note_all(index, _UNLISTED, map(path, layout.unlisted))
    note_repeats(index, "images listed more than once", (path(e.image) for e in entries))
    warn_at(0.1, "Voc", index, NO_IMAGE, total, "Reading their images will fail.")
    warn_at(0.1, "Voc", index, _REPEATED, len(index.labels), "Each gives a box twice.")
    warn_at(0.5, "Voc", index, _UNLISTED, len(layout.all_xml), "They are in no split.")


def _names_in(root: str, paths: list[str], files: LabelFiles) -> list[str]:
    """Return the names of the objects in these files, sorted."""
    names: set[str] = set()
    for path, content in zip(paths, files.read(paths), strict=True):
        with suppress(DataError):  # it is reported with its sample
            items = parse(path, content).iter("object")
            names.update(to_name(text_of(item, "name")) for item in items)
    return sort_classes(names, root)

"""The images and objects of a COCO file, matched by their ids."""

import json
from array import array
from collections import defaultdict
from typing import Any, NamedTuple, cast

import numpy as np

from pixelmill.dataset.sources import coco_records as records
from pixelmill.dataset.sources.box_formats import BoxOrder, Witnesses, doubt_about
from pixelmill.dataset.sources.classes import to_name
from pixelmill.dataset.sources.coco_images import ImageLocator
from pixelmill.dataset.sources.coco_keypoints import gather_keypoints
from pixelmill.dataset.sources.coco_records import Record
from pixelmill.dataset.sources.flaws import NO_IMAGE, NO_LABELS
from pixelmill.dataset.sources.index import Unit
from pixelmill.dataset.sources.instances import Instances, Masks
from pixelmill.dataset.sources.json_stream import JsonStream
from pixelmill.dataset.sources.packed import PackedText
from pixelmill.dataset.sources.paths import Fence
from pixelmill.dataset.sources.photo import Size
from pixelmill.dataset.sources.rings import FARTHEST, PolygonList
from pixelmill.dataset.sources.shapes import coco_mask, coco_rings, empty_masks
from pixelmill.dataset.sources.text import MalformedError, open_text, quoted, to_flag, to_whole
from pixelmill.transforms.core.errors import DataError, brief, warn
from pixelmill.transforms.core.polygons import Polygons
from pixelmill.transforms.core.spec import Array

_REPEATED = "repeated annotations"
_CROWDS = "crowds left out (crowds=True keeps them)"
_SHARED_ID = "annotations with the id of another"
_LISTED_AGAIN = "images listed again under another id"
_MISSING = "listed images that are missing"
# Flaws that cost nothing, and yet are worth a warning above some share of the objects or images.
_DOUBTS = {records.ANGLED: 0.0, _REPEATED: 0.1, NO_LABELS: 0.5}
_WITNESSES = 200  # how many annotations have their box compared with their area and outline


class CocoOptions(NamedTuple):
    """The fields of `Coco` that say how its file is read."""

    contiguous: bool
    crowds: bool
    masks: Masks
    keypoints: bool | None
    frame: str
    overshoot: float
    max_mask_pixels: int
    box_format: BoxOrder
    normalized: bool


class _Pending:
    """What is kept only until the whole file is read. Instances are known by their numbers."""

    def __init__(self, locator: ImageLocator) -> None:
        self.locator = locator
        self.rows: dict[int | str, int] = {}  # by image id
        self.files: dict[str, tuple[int, str]] = {}  # the first row of each, and its listed name
        self.moved: set[int] = set()
        self.slots: dict[int | str, int] = {}  # a number for each image id that annotations name
        self.broken: dict[int, str] = {}
        self.flaws: dict[str, array[int]] = defaultdict(lambda: array("q"))
        self.crowds, self.drawn = array("b"), array("b")
        self.id_hashes, self.content_hashes = array("q"), array("q")
        self.points: dict[int, array[float]] = {}
        self.point_names: dict[int, list[str]] = {}  # by category
        self.polygons = PolygonList()
        self.witnesses: list[tuple[float, ...]] = []


class CocoIndex(Instances):
    """The lists may come in any order, so ids are matched once all are read."""

    remarks = (NO_LABELS, _CROWDS, _SHARED_ID, _LISTED_AGAIN)
    cure_for_shares = " If they are shares, pass normalized=True."

    def __init__(self, root: str, file: str, options: CocoOptions) -> None:
        super().__init__(root, Fence(file, root), options.frame == "stored")
        self.file, self.options = file, options
        self.categories: dict[int, str] = {}
        self.image_ids: Any = []
        self.masks = options.masks or False
        # An instance's id or, if it has a mask still to be drawn or traced, its whole record.
        self.records = PackedText()
        self._pending = _Pending(ImageLocator(root, file))
        self._read()
        self.measure()
        self._match()
        del self._pending

    def _read(self) -> None:
        readers = {"images": self._image, "categories": self._category, "annotations": self._object}
        stray = None
        with open_text(self.file) as file:
            for key, number, record, text in JsonStream(file):
                read = readers.get(str(key).strip().lower())
                try:
                    if read and isinstance(record, dict) and number is not None:
                        read(record, text)
                    elif read and (record or number is not None):
                        raise MalformedError(f"expected a list of objects; got {brief(record)}")
                    elif isinstance(record, dict) and {"image_id", "bbox"} <= record.keys():
                        stray = key
                except MalformedError as error:
                    place = key if number is None else f"{key}[{number}]"
                    raise DataError(f"{place}: {error}", path=self.file) from None
        if not self.names:
            raise DataError("it lists no 'images', as a COCO file does", path=self.file)
        if stray and not self.labels:
            raise DataError(f"its boxes are in {brief(stray)}, not 'annotations'", path=self.file)

    def _image(self, record: Record, text: str) -> None:
        pending, row = self._pending, len(self.names)
        listed, found, moved = pending.locator.locate(record)
        name, key = found or listed, records.to_id(record.get("id"), "id")
        if (earlier := pending.rows.setdefault(key, row)) != row:
            if self.names[earlier] != name:
                raise MalformedError(
                    f"{quoted(self.names[earlier])} and {quoted(name)} have the same id, "
                    f"{brief(key)}, so their annotations cannot be told apart. To join several "
                    "files, open each and use concat()."
                )
            self.note("repeated image records", name)
            return
        self.image_ids.append(key)
        self.add(name)
        if not found:
            self.note(_MISSING, name)
        elif moved:
            pending.moved.add(row)
            self.note("images found in another place than listed", listed)
        first, other = pending.files.setdefault(name, (row, listed))
        if other != listed and (guessed := pending.moved & {first, row}):
            cause = f"{quoted(other)} and {quoted(listed)} would both be this file"
            for doubtful in guessed:
                self.fault(doubtful, self.file, f"{cause}. Put each in its folder under the root.")
        elif first != row:
            self.note(_LISTED_AGAIN, name)
        self.declare(row, *(to_whole(record.get(side) or 0, side) for side in ("height", "width")))

    def _category(self, record: Record, text: str) -> None:
        number = to_whole(record.get("id"), "id")
        name = to_name(str(record.get("name") or number))
        if self.categories.setdefault(number, name) != name:
            raise MalformedError(f"the id {number} already means {self.categories[number]!r}")
        if (points := record.get("keypoints")) and isinstance(points, list):
            self._pending.point_names[number] = list(map(str, points))

    def _object(self, record: Record, text: str) -> None:
        pending, options, number = self._pending, self.options, len(self.labels)
        image = records.to_id(record.get("image_id"), "image_id")
        slot = pending.slots.setdefault(image, len(pending.slots))
        label, box, crowd, drawn, points = 0, (0.0, 0.0, 0.0, 0.0), False, False, b""
        rings: list[array[float]] = []
        try:
            label, crowd = records.to_label(record), to_flag(record.get("iscrowd"), "iscrowd")
            box, flaw = records.box_of(record, options.box_format)
            if flaw:
                pending.flaws[flaw].append(number)
            elif len(pending.witnesses) < _WITNESSES:
                pending.witnesses.append((number, *records.signs_of(record)))
            if options.masks is not False:
                shape, dropped = records.segmentation(record)
                drawn, self.masks = bool(shape), self.masks or bool(shape)
                if options.masks == "polygons" and isinstance(shape, list):
                    rings = records.to_rings(shape)
                if dropped:
                    pending.flaws["polygons of under three points dropped"].extend(
                        [number] * dropped
                    )
            if options.keypoints is not False and record.get("keypoints"):
                pending.points[number] = records.keypoints(record)
                points = pending.points[number].tobytes()
        except MalformedError as error:
            pending.broken[number] = str(error)
        self.add_instance(slot, label, box)
        pending.crowds.append(crowd)
        pending.drawn.append(drawn)
        pending.content_hashes.append(hash((slot, label, box, crowd, drawn, points)))
        own = record.get("id")
        pending.id_hashes.append(hash((number,) if own is None else str(own)))
        name = f"id {own if type(own) is int else brief(own)}"
        self.records.append(text if drawn and not rings else name)
        if options.masks == "polygons":
            pending.polygons.append(rings)

    def _place(self, number: int) -> str:
        text = self.records[number]
        name = f"id {brief(json.loads(text).get('id'))}" if text[0] == "{" else text
        return f"{self.file}, annotations[{number}] ({name})"

    def _match(self) -> None:
        pending, options = self._pending, self.options
        keep = self._match_images()
        if pending.points or options.keypoints:
            self._add_keypoints()
        self._label()
        crowds = np.asarray(pending.crowds, bool)
        if options.crowds:
            self.add_column("iscrowd", crowds, "instance")
        if options.masks == "polygons":
            self._add_polygons()
        for number, cause in pending.broken.items():
            if keep[number]:
                self.fault(self.owners[number], self._place(number), cause)
        if not options.crowds:  # some tools mark every painted mask as a crowd
            self.drop_each(_CROWDS, keep & crowds, self._place)
            keep &= ~crowds
        self._check_units(keep & ~np.isin(np.arange(len(keep)), list(pending.broken)))
        self.pack(options.overshoot, self._place, keep)
        if self.masks:
            self.count_undrawn(np.asarray(pending.drawn, bool))
        self._count_flaws(keep & ~np.isin(self.owners, list(self.faults)))

    def _match_images(self) -> Array:
        """Give each instance its image's row, and return which of them have one."""
        slots = self._pending.slots
        rows = np.array([self._pending.rows.get(key, -1) for key in slots], np.int64)
        if slots and (rows < 0).all():
            raise DataError(
                f"{self._place(0)}: no image has the id {brief(next(iter(slots)))}, nor that of "
                f"any other annotation. The first image has the id {brief(self.image_ids[0])}."
            )
        owners = rows[np.asarray(self.owners)]
        self.drop_each(NO_IMAGE, owners < 0, self._place)
        self.owners = array("q", owners.clip(0).tobytes())
        if all(type(key) is int for key in self.image_ids):
            self.image_ids = array("q", self.image_ids)
        else:
            self.image_ids = PackedText(map(str, self.image_ids))
        return np.asarray(owners >= 0)

    def _add_keypoints(self) -> None:
        pending = self._pending
        found = gather_keypoints(pending.points, pending.point_names, self.labels)
        self.extras["keypoints"] = found.points
        self.roles = self.roles.vary(mirror_order=found.mirror_order)
        pending.broken |= found.broken
        pending.flaws["objects with more or fewer keypoints than names"].extend(found.misnamed)

    def _add_polygons(self) -> None:
        # Not among the extras, which would pick each sample's a second time.
        self._outlines = polygons = self._pending.polygons.packed()
        self.roles = self.roles.declare({"polygons": "polygons"})
        cause = "a polygon's point is not a number, or lies far outside the image"
        for number in np.flatnonzero(~(abs(polygons.bounds()) < FARTHEST).all(1)).tolist():
            self._pending.broken.setdefault(number, cause)

    def _label(self) -> None:
        labels, contiguous = np.asarray(self.labels), self.options.contiguous
        names = self.categories or {n: str(n) for n in np.unique(labels).tolist()}
        self.categories = dict(sorted(names.items()))
        ids = list(self.categories)
        for number in np.flatnonzero(~np.isin(labels, ids)).tolist():
            self._pending.broken.setdefault(number, f"no category has the id {labels[number]}")
        if contiguous:
            labels[:] = np.searchsorted(ids, labels)
        self.numbers = {names[n]: i if contiguous else n for i, n in enumerate(ids)}

    def _check_units(self, sound: Array) -> None:
        """Turn shares into pixels if told to, and warn if the boxes seem to be of another form."""
        corners = np.asarray(self.corners).reshape(-1, 4)
        sides = np.asarray(self.sizes).reshape(-1, 2)[np.asarray(self.owners), ::-1]
        if self.options.normalized:
            corners *= np.tile(sides, 2)
            if "keypoints" in self.extras:
                self.extras["keypoints"][..., :2] *= sides[:, None]
        if self.options.box_format == "xywh" and sound.any():
            signs = np.reshape(self._pending.witnesses, (-1, 6))
            numbers = signs[:, 0].astype(int)
            witnesses = Witnesses(corners[numbers], signs[:, 1], signs[:, 2:])
            if doubt := doubt_about(corners[sound], sides[sound], witnesses):
                warn(f"Coco: {self.file}: {doubt}")

    def _count_flaws(self, kept: Array) -> None:
        pending = self._pending
        for flaw, numbers in pending.flaws.items():
            self.note_numbers(flaw, np.asarray(numbers)[kept[np.asarray(numbers)]], self._place)
        self.note_each(_REPEATED, kept & _seen_before(pending.content_hashes), self._place)
        shared = kept & _seen_before(pending.id_hashes)
        self.note_each(_SHARED_ID, shared, self._place)
        for row in self.unlabelled():
            self.note(NO_LABELS, self.names[row])
        for flaw, share in _DOUBTS.items():
            unit: Unit = "images" if flaw == NO_LABELS else "objects"
            if self.kept("objects") and self.mended[flaw] > share * (total := self.kept(unit)):
                warn(f"Coco: {self.file} has {total:,} {unit}, and {self.describe(flaw)}")

    def drawn(self, row: int, numbers: Array, size: Size) -> dict[str, Any]:
        if not self.masks:
            return {}
        if self.masks == "polygons":
            return {"polygons": self._polygons(numbers, size)}
        masks = empty_masks(len(numbers), size, self.options.max_mask_pixels)
        for mask, number in zip(masks, numbers.tolist(), strict=True):
            if (text := self.records[number])[0] == "{":
                try:
                    shape = records.segmentation(json.loads(text))[0]
                    mask[:] = coco_mask(shape, size, self.options.normalized)
                except (MalformedError, RecursionError) as error:
                    raise DataError(f"{self._place(number)}: {error}") from None
        return {"masks": masks}

    def _polygons(self, numbers: Array, size: Size) -> Polygons:
        """Return the outlines of some instances, in pixels. Run lengths are traced only now."""
        polygons: Polygons = self._outlines[numbers]
        if self.options.normalized:
            polygons = polygons.with_points(polygons.points * size[::-1])
        parts, done = list[Any](), 0
        for at in (polygons.ring_counts == 0).nonzero()[0].tolist():
            if (text := self.records[numbers[at]])[0] == "{":
                try:
                    parts += polygons[done:at], coco_rings(json.loads(text)["segmentation"], size)
                except (MalformedError, RecursionError) as error:
                    raise DataError(f"{self._place(numbers[at])}: {error}") from None
                done = at + 1
        return cast(Polygons, np.concatenate([*parts, polygons[done:]])) if parts else polygons

    def at_hand(self, row: int) -> dict[str, Any]:
        return {**super().at_hand(row), "image_id": self.image_ids[row]}

    def columns(self, row: int, path: str) -> dict[str, Any]:
        return {**self.annotated(row)[0], "image_id": self.image_ids[row]}


def _seen_before(hashes: "array[int]") -> Array:
    seen = np.ones(len(hashes), bool)
    seen[np.unique(hashes, return_index=True)[1]] = False
    return seen

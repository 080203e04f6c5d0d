"""Albumentations' saved pipelines: their containers, chances, and box and keypoint settings."""

import copy
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from pixelmill import transforms as T
from pixelmill.serialization.importers import assembly
from pixelmill.serialization.importers.albumentations_ops import TRANSFORMS, USUALLY_ON
from pixelmill.serialization.importers.assembly import Ops
from pixelmill.serialization.importers.entry import Entry
from pixelmill.transforms.core.errors import FormatError, brief, warn
from pixelmill.transforms.core.params import argument
from pixelmill.transforms.ops.imported import DecodeIfNeeded, FilterBoxes
from pixelmill.transforms.ops.imported_points import WithPointList
from pixelmill.transforms.ops.imported_wrapped import Wrapped
from pixelmill.transforms.pixels import albumentations as library

_CLASS = "__class_fullname__"
_TARGETS = "additional_targets"
_CHANCES = ("p", "always_apply")
_CONTAINERS = {
    "Compose": 1,
    "OneOf": 0.5,
    "OneOrOther": 0.5,
    "RandomOrder": 1,
    "Sequential": 0.5,
    "SomeOf": 1,
}
_RANDOM_FLIPS: dict[T.Operation, Callable[[float], T.Operation]] = {
    T.HorizontalFlip(): T.RandomHorizontalFlip,
    T.VerticalFlip(): T.RandomVerticalFlip,
}
_BOX_FORMATS = {
    "pascal_voc": ("xyxy", False),
    "coco": ("xywh", False),
    "albumentations": ("xyxy", True),
    "yolo": ("cxcywh", True),
}
_POINT_FORMATS = {name: name for name in ("xy", "yx", "xya", "xys", "xyas", "xysa")} | {"xyz": "xy"}
_ROLES = {"image": "image", "mask": "mask", "masks": "masks", "bboxes": "boxes"}
# These move boxes, and never cut one off.
_KEEPING_BOXES = (
    "D4", "HorizontalFlip", "LongestMaxSize", "Pad", "PadIfNeeded", "RandomRotate90", "RandomScale",
    "Resize", "SmallestMaxSize", "SquareSymmetry", "Transpose", "VerticalFlip",
)  # fmt: skip
# These fill a mask's border.
_BORDERED = (
    "Affine", "CenterCrop", "CropAndPad", "ElasticTransform", "GridDistortion", "OpticalDistortion",
    "Pad", "PadIfNeeded", "Perspective", "RandomCrop", "Rotate", "ShiftScaleRotate",
)  # fmt: skip
# One transform can become many ops, and selections inside selections multiply.
_MOST_SELECTIONS, _MOST_OPS = 256, 10_000
_MOST_REFUSALS = 200


def recognises(document: Any) -> bool:
    """Say whether a parsed file is what Albumentations saves."""
    body = document.get("transform", document) if isinstance(document, Mapping) else None
    return isinstance(body, Mapping) and _CLASS in body


def from_albumentations(config: Any, *, wrap: bool = False) -> T.Pipeline:
    """Return the pipeline for an Albumentations transform, or for the dict that `A.to_dict` gives.

    It takes arrays as they stand, and reads files as upright RGB. Columns keep their names and
    formats, so `pipeline(image=..., bboxes=...)` is called as the original was.

    Args:
        config: A transform of Albumentations 2.0, usually a `Compose`, or its dict.
        wrap: Whether to import Albumentations, and have it run the transforms and settings that
            we have no op for. Otherwise those raise one `FormatError` that lists them all.

    Example:
        >>> pipeline = serialization.from_albumentations(A.Compose([A.RandomFog()]), wrap=True)
    """
    if hasattr(config, "to_dict_private"):
        config = _described(config)
    elif not isinstance(config, Mapping) and hasattr(config, "to_dict"):
        config = config.to_dict()
    if not recognises(config):
        raise FormatError(
            "expected an Albumentations transform, or what A.to_dict makes of one; got "
            f"{brief(config)}. To read a file that A.save wrote, use serialization.load."
        )
    chain = _Chain(wrap)
    try:
        ops = chain.translate(config.get("transform", config), "transform", outermost=True)
    except RecursionError:
        raise FormatError("its transforms are nested too deeply") from None
    if chain.refusals:
        raise FormatError(chain.complaint())
    chain.warn_of_box_lists()
    # A sample of volumes has no image to decode.
    first = [] if any(map(_takes_volumes, ops)) else [DecodeIfNeeded()]
    return assembly.assemble(
        [*first, *ops], roles=chain.roles or None, mask_fill=chain.mask_fill or 0
    )


def _described(transform: Any, inherited: Collection[str] = ()) -> dict[str, Any]:
    """Return what `A.to_dict` makes of a transform. That itself raises for `FDA` and its like.

    It also leaves out what `add_targets` has added to anything but a `Compose`.
    """
    added = getattr(transform, "_additional_targets", {})
    own = {name: kind for name, kind in added.items() if name not in inherited}
    targets = {_TARGETS: own} if own else {}
    if hasattr(transform, "transforms") and not hasattr(transform, "targets"):
        childless = copy.copy(transform)
        childless.transforms = []
        children = [_described(child, {*inherited, *own}) for child in transform.transforms]
        return {**targets, **childless.to_dict_private(), "transforms": children}
    kind = type(transform)
    if not kind.__module__.startswith("albumentations.") or kind.__name__ == "Lambda":
        return {_CLASS: f"{kind.__module__}.{kind.__name__}"}
    params = {"p": transform.p, **transform.get_transform_init_args()}
    params.pop("read_fn", None)  # it only serves `reference_images`, which are refused
    return {_CLASS: kind.__name__, **params, **targets}


@dataclass
class _Chain:
    """What the transforms say of the whole pipeline."""

    wrap: bool
    roles: dict[str, str] = field(default_factory=dict)
    # That of the first step that pads masks. Steps that differ get one of their own.
    mask_fill: float | None = None
    # Why each part cannot be carried over, and whether Albumentations itself might run one.
    refusals: list[str] = field(default_factory=list)
    may_wrap: bool = False
    # What wrapped steps need to know of the boxes.
    box_settings: dict[str, Any] = field(default_factory=dict)
    # The steps that drop boxes after each transform.
    box_filter: Ops = field(default_factory=list)
    # The first thing that can drop a box.
    dropper: str | None = None
    op_count: int = 0

    def translate(
        self, node: Any, place: str, forced: bool = False, outermost: bool = False
    ) -> Ops:
        """Return a transform's ops. If `forced`, its container has taken over its `p`."""
        with self._noting():
            return self._translated(node, place, forced, outermost)
        return []

    @contextmanager
    def _noting(self) -> Iterator[None]:
        """Note a refusal and go on, so that all can be listed at once."""
        try:
            yield
        except FormatError as error:
            if self.op_count > _MOST_OPS:
                raise
            self.refusals.append(str(error))

    def warn_of_box_lists(self) -> None:
        """Warn of several lists of boxes that would each lose rows of their own."""
        names = [name for name, role in self.roles.items() if role == "boxes"]
        if len(names) > 1 and self.dropper:
            warn(
                f"{self.dropper} can drop boxes. Albumentations drops those of {names} each by "
                f"itself, but here all lose the rows that {names[0]!r} loses. Put all boxes in "
                "'bboxes', and tell them apart by one of its label_fields."
            )

    def complaint(self) -> str:
        """Return the message that lists the refusals."""
        text = "\n".join(self.refusals[:_MOST_REFUSALS])
        if len(self.refusals) > _MOST_REFUSALS:
            text += f"\n... and {len(self.refusals) - _MOST_REFUSALS:,} more"
        if self.may_wrap:
            text += "\nWith wrap=True, Albumentations itself runs the transforms that we lack."
        return text

    def _transform(self, node: Any, place: str) -> Ops:
        """Return our ops for a single transform or, if we refuse it and may wrap, the library's."""
        node = {key: value for key, value in node.items() if key != _TARGETS}
        entry = _entry(node, place)
        if entry.name == "Lambda" or "." in entry.name:
            raise entry.error(
                "this transform cannot be carried over: only Albumentations' own can, and no code "
                "of yours. Write it as a T.SampleOp."
            )
        try:
            with entry.translating():
                entry.ignore(*_CHANCES)
                return self._filling(entry, entry.look_up(TRANSFORMS, "transform")(entry))
        except FormatError:
            self.may_wrap = not self.wrap
            if not self.wrap:
                raise
        params = {key: value for key, value in node.items() if key not in (_CLASS, *_CHANCES)}
        return [Wrapped(entry.name, params, **self.box_settings)]

    def _translated(self, node: Any, place: str, forced: bool, outermost: bool) -> Ops:
        entry = _entry(node, place)
        with entry.translating():
            p = self._chance(entry)
            self._add_targets(entry, outermost)
            if entry.name not in _CONTAINERS:
                entry.ignore(*node)  # `_transform` reads them
                ops = self._transform(node, place)
                self._count(entry, ops)
                if entry.name not in _KEEPING_BOXES and any(map(_moves, ops)):
                    self.dropper = self.dropper or f"{place}: {entry.name}"
            elif entry.name == "Compose":
                ops = self._compose(entry, outermost)
            else:
                ops = self._container(entry, p)
            # These two pay no heed to force_apply, and the third spends its `p` on the choice.
            forced = forced and entry.name not in ("SomeOf", "RandomOrder")
            return _sometimes(ops, 1 if forced or entry.name == "OneOrOther" else p)

    def _add_targets(self, entry: Entry, outermost: bool) -> None:
        targets = entry.get(_TARGETS, None) or {}
        if targets and not outermost and entry.name != "Compose":
            # No error, since a transform keeps the targets of every Compose that it has been in.
            warn(
                f"{entry.place}: {entry.name} alone has the targets {list(targets)}, which are "
                "left as they are. To transform them, add them to the outermost Compose."
            )
            return
        for name, kind in targets.items():
            target = Entry("", {name: kind}, f"{entry.place}.{_TARGETS}")
            with self._noting():
                self.roles[name] = target.choose(name, _ROLES)

    def _chance(self, entry: Entry) -> float:
        usual = _CONTAINERS.get(entry.name, 1 if entry.name in USUALLY_ON else 0.5)
        if self.wrap and "p" not in entry and entry.name not in (*_CONTAINERS, *TRANSFORMS):
            usual = library.usual_chance(entry.name)
        p = entry.get("p", usual)
        if not isinstance(p, int | float) or not 0 <= p <= 1:
            raise entry.error(f"p must be a number in [0, 1]; got {brief(p)}")
        return 1 if entry.get("always_apply", False) else p

    def _children(self, entry: Entry, forced: bool = False) -> list[Ops]:
        nodes = entry["transforms"]
        if not isinstance(nodes, list | tuple):
            raise entry.error(f"transforms must be a list; got {brief(nodes)}")
        places = (f"{entry.place}.transforms[{n}]" for n in range(len(nodes)))
        return [self.translate(*child, forced) for child in zip(nodes, places, strict=True)]

    def _in_order(self, entry: Entry) -> Ops:
        parts = self._children(entry)
        # Boxes that no step has moved need looking at only once.
        return [
            op
            for number, ops in enumerate(parts)
            for op in ops + self.box_filter * (number == 0 or any(map(_moves, ops)))
        ]

    def _container(self, entry: Entry, p: float) -> Ops:
        if entry.name == "Sequential":
            return self._in_order(entry)
        known = len(self.refusals)
        choosing = entry.name in ("OneOf", "OneOrOther")
        parts = [assembly.one_op(ops) for ops in self._children(entry, forced=choosing)]
        if not parts or len(self.refusals) > known:
            return []
        if entry.name == "OneOrOther":
            return [T.RandomChoice([parts[0], parts[-1]], [p, 1 - p])]
        if entry.name == "OneOf":
            chances = [self._chance(_entry(node, "")) for node in entry["transforms"]]
            return [T.RandomChoice(parts, chances)]
        return self._some_of(entry, parts)

    def _some_of(self, entry: Entry, parts: Ops) -> Ops:
        """Return a choice among all the selections that `SomeOf` or `RandomOrder` can make."""
        count, repeats = entry.get("n", 1), entry.get("replace", False)
        shuffles = entry.name == "RandomOrder"
        if count >= len(parts) and not repeats:
            return [T.RandomOrder(parts)] if shuffles else parts
        numbers = range(len(parts))
        picks: Any = (itertools.permutations if shuffles else itertools.combinations)(
            numbers, min(count, len(parts))
        )
        if repeats:
            picks = itertools.product(numbers, repeat=min(count, _MOST_SELECTIONS))
        picks = list(itertools.islice(picks, _MOST_SELECTIONS + 1))
        if max(len(picks), count) > _MOST_SELECTIONS:
            raise entry.error(
                f"n={count} of {len(parts)} allows over {_MOST_SELECTIONS} selections"
            )
        selections = [[parts[n] for n in (pick if shuffles else sorted(pick))] for pick in picks]
        for ops in selections:
            self._count(entry, ops)
        return [T.RandomChoice([assembly.one_op(ops) for ops in selections])]

    def _count(self, entry: Entry, ops: Sequence[T.Operation]) -> None:
        for op in ops:
            self.op_count += 1
            if self.op_count > _MOST_OPS:
                raise entry.error(f"with this, the translation has over {_MOST_OPS:,} ops")
            self._count(entry, op.inner_ops)

    def _compose(self, entry: Entry, outermost: bool) -> Ops:
        entry.ignore("is_check_shapes", "strict", "save_applied_params", "seed")
        with self._noting():
            entry.only("mask_interpolation", None, 0, 6)
        if not outermost:
            for key in ("bbox_params", "keypoint_params"):
                with self._noting():
                    entry.only(key, None)
            return self._in_order(entry)
        boxes, points = entry.get("bbox_params", None), entry.get("keypoint_params", None)
        before: Ops = []
        after: Ops = []
        with self._noting():
            before, after = self._boxes(boxes, entry.place) if boxes else ([], [])
        ops = [*before, *self._in_order(entry), *after]
        return self._points(points, entry.place, ops) if points else ops

    def _boxes(self, params: Any, place: str) -> tuple[Ops, Ops]:
        """Return the steps that come before and after the transforms."""
        entry = Entry("", params, f"{place}.bbox_params")
        with entry.translating():
            entry.ignore("filter_invalid_bboxes")  # boxes without area are always dropped
            self.roles |= {"bboxes": "boxes", **dict.fromkeys(_labels(entry), "instance")}
            order, normalized = entry.choose("format", _BOX_FORMATS)
            before: Ops = [
                T.ConvertBoundingBoxFormat("xyxy", old_format=order, old_normalized=normalized)
            ]
            after: Ops = [T.ConvertBoundingBoxFormat(order, normalized=normalized)]
            if (order, normalized) == ("xyxy", False):
                before, after = [], []
            if entry.get("clip", False):
                # Any geometric op clips. What this one cuts off does not count as lost.
                before += [T.Pad(0), FilterBoxes()]
            least = ("min_width", "min_height", "min_area", "min_visibility")
            limits = {key: entry.get(key, 0) for key in least}
            drop = FilterBoxes(**limits, max_ratio=entry.get("max_accept_ratio", None))
            self.box_settings = {"min_area": drop.min_area, "min_visibility": drop.min_visibility}
            self.box_settings["labels"] = next(iter(_labels(entry)), "labels")
            each = entry.get("check_each_transform", True)
            if drop != FilterBoxes() or entry.get("clip", False):
                self.dropper = entry.place
            if drop != FilterBoxes():
                (self.box_filter if each else after).insert(0, drop)
        return before, after

    def _points(self, params: Any, place: str, ops: Ops) -> Ops:
        entry = Entry("", params, f"{place}.keypoint_params")
        with entry.translating():
            drops, labels = entry.get("remove_invisible", True), _labels(entry)
            entry.only("check_each_transform", *([True] if drops else [True, False]))
            self.roles |= dict.fromkeys(labels, "instance")
            op = WithPointList(
                assembly.one_op(ops),
                format=entry.choose("format", _POINT_FORMATS),
                angle_unit="degree" if entry.get("angle_in_degrees", True) else "radian",
                drop_outside=drops,
                labels=labels,
            )
        return [op]

    def _filling(self, entry: Entry, ops: Ops) -> Ops:
        """Return a transform's ops, made to pad masks with its `fill_mask`."""
        fill = entry.get("fill_mask", 0) or 0
        pads = entry.get("pad_if_needed", not entry.name.endswith("Crop"))
        if entry.name in _BORDERED and pads and entry.get("border_mode", 0) == 0:
            argument(entry.name, "fill_mask", fill, float)
            self.mask_fill = fill if self.mask_fill is None else self.mask_fill
            if fill != self.mask_fill:
                return [T.WithMaskFill(assembly.one_op(ops), fill)]
        return ops


def _entry(node: Any, place: str) -> Entry:
    if not isinstance(node, Mapping) or not isinstance(name := node.get(_CLASS), str):
        raise FormatError(f"{place}: expected an object with a {_CLASS!r}; got {brief(node)}")
    # Old versions wrote the module too. Any other module's class is the user's own.
    entry = Entry(
        name.rpartition(".")[2] if name.startswith("albumentations.") else name, node, place
    )
    entry.ignore(_CLASS)
    return entry


def _sometimes(ops: Ops, p: float) -> Ops:
    if p == 1 or not ops:
        return ops
    if len(ops) == 1 and ops[0] in _RANDOM_FLIPS:
        return [_RANDOM_FLIPS[ops[0]](p)]
    return [T.RandomApply(ops, p)] if p else []


def _labels(entry: Entry) -> Sequence[str]:
    names = entry.get("label_fields", None) or []
    if not isinstance(names, list | tuple):
        raise entry.error(f"label_fields must be a list of names; got {brief(names)}")
    return names


def _moves(op: T.Operation) -> bool:
    return isinstance(op, T.GeometricOp) or op.loses_geometry or any(map(_moves, op.inner_ops))


def _takes_volumes(op: T.Operation) -> bool:
    return op.takes_volumes if isinstance(op, Wrapped) else any(map(_takes_volumes, op.inner_ops))

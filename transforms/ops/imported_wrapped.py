"""The step that runs a transform of Albumentations itself. It is not exported."""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY
from functools import partial
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from pixelmill.transforms.backends import cpu
from pixelmill.transforms.backends.annotations import annotation_specs, coordinates, trail
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import SpecError, warn
from pixelmill.transforms.core.params import FrozenDict, NonNegative, Probability
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.roles import SPATIAL, Roles
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import UNKNOWN, Array
from pixelmill.transforms.engine import annotations
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.columns import Ragged
from pixelmill.transforms.engine.stitching import mark_moved_tiles
from pixelmill.transforms.ops.bases.operation import Operation, register
from pixelmill.transforms.pixels import albumentations
from pixelmill.transforms.program.images import Images

_VOLUMES = ("volume", "volumes", "mask3d", "masks3d")
_RESIZES = ("LongestMaxSize", "RandomScale", "Resize", "SmallestMaxSize")
_FOLLOWING = ("mask", "masks", "boxes", "keypoints")

# Gives one target, such as "mask", after the draws that were made for a sample.
_Apply = Callable[[str, Array], Any]


class ForeignMove(NamedTuple):
    """In a batch's history, a move that is known only by what it does to points.

    `follow(points, hides)` takes rows of x, y, z, angle and size, in Albumentations' units. It
    returns the numbers of the rows that stay, and those rows moved.
    """

    name: str
    follow: Callable[[Array, bool], tuple[Array, Array]]
    size_after: tuple[int, int]

    def inverse(self) -> NoReturn:
        raise SpecError("has no inverse: Albumentations does not report its moves")


@register("Albumentations")
class Wrapped(Operation):
    """Run the `transform` of that name in Albumentations, with `params`, seeded by our draws.

    Masks, boxes and keypoints follow it. If its holes leave a box less than `min_area` pixels or
    `min_visibility` of its area, the instance is dropped. `labels` is the column that a parameter
    `bbox_labels` refers to. A file that holds this step loads only with `wrap=True`.
    """

    transform: str
    params: Mapping[str, Any] = FrozenDict()
    _: KW_ONLY
    min_area: NonNegative = 0.0
    min_visibility: Probability = 0.0
    labels: str = "labels"

    @classmethod
    def from_json(cls, params: Mapping[str, Any]) -> Self:
        albumentations.check_may_load()
        return super().from_json(params)

    def validate(self) -> None:
        self._made()

    @cached_property
    def _threads(self) -> threading.local:
        return threading.local()

    def _made(self) -> tuple[Any, Any]:
        """Return this thread's transform, which holds its generators, and its twin for instances.

        As with our own ops, a border makes no instances, whatever it shows.
        """
        if not hasattr(self._threads, "made"):
            plain = {key: 0 for key in ("border_mode", "fill_mask") if self.params.get(key)}
            # It finds labels beside the boxes, and `_chosen` gives it those that it asks for as 0.
            params = {**self.params, **({"bbox_labels": [0]} if self._wanted_labels else {})}
            self._threads.made = [
                albumentations.make(self.transform, params | changes) for changes in ({}, plain)
            ]
        return self._threads.made[0], self._threads.made[1]

    @property
    def _wanted_labels(self) -> Sequence[Any]:
        return self.params.get("bbox_labels") or ()

    @property
    def is_random(self) -> bool:
        return True

    @cached_property
    def takes_volumes(self) -> bool:
        """Whether it works on the columns `volume` and `mask3d`, and not on images."""
        return "image" not in self._made()[0].targets

    @cached_property
    def loses_geometry(self) -> bool:  # type: ignore[override]
        """Whether the transform is one that annotations follow."""
        is_dual = isinstance(self._made()[0], albumentations.library().DualTransform)
        return is_dual and not self.takes_volumes and self.transform != "OverlayElements"

    def _require_followers(self, columns: Collection[str], roles: Roles) -> None:
        """Raise `SpecError` if there are annotations that Albumentations cannot move."""
        spatial = roles.named(columns, *SPATIAL)
        following = roles.named(columns, *_FOLLOWING) if self.loses_geometry else spatial
        cure = "Turn them into masks first, with DrawMasks, and leave them out."
        if self.transform == "Mosaic":  # it makes its tiles of one image and mask while it draws
            following, cure = roles.named(columns, "mask")[:1], "Use combine with T.Mosaic."
            spatial += roles.subjects(columns)[1:]
        if stranded := [name for name in spatial if name not in following]:
            raise SpecError(f"{stranded} cannot follow {self.transform}. {cure}")

    def _infer_columns(self, schema: Schema) -> Schema:
        columns, roles = schema.columns, schema.roles
        if self.takes_volumes:
            return schema.update({name: UNKNOWN for name in _VOLUMES if name in columns})
        self._require_followers(columns, roles)
        images = {name: columns[name].as_image() for name in schema.subjects()}
        if self.loses_geometry:
            schema = annotation_specs.moved(schema, next(iter(images.values())), UNKNOWN.as_image())
        elif "mask" in self._made()[0].targets:
            images |= {name: columns[name] for name in roles.named(columns, "mask")}
        return schema.update(dict.fromkeys(images, UNKNOWN))

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        batch.call(
            self.transform, self._on_volumes if self.takes_volumes else self._run, batch, rng
        )

    def _on_volumes(self, batch: Batch, rng: Rng) -> None:
        data = {name: np.array(batch.value(name)) for name in _VOLUMES if name in batch.columns}
        if not data:
            warn(f"{self.transform} does nothing, since there is no column 'volume'")
            return
        transform = self._made()[0]
        drawn = albumentations.draw(transform, rng.bits(), data)
        for name, value in data.items():
            batch.put(name, np.asarray(albumentations.applied(transform, drawn, name, value)))

    def _run(self, batch: Batch, rng: Rng) -> None:
        self._require_followers(batch.columns, batch.roles)
        transform, twin = self._made()
        images = {name: batch.images(name) for name in batch.subjects()}
        first = next(iter(images.values()))
        size, masks = (first.height, first.width), {}
        if "mask" in transform.targets:
            kinds = ("mask", "masks") if self.loses_geometry else ("mask",)
            names = [n for n in batch.roles.named(batch.columns, *kinds) if n not in images]
            masks = {n: annotations.masks_of(batch, n, size, len(first.frames)) for n in names}
        masked = None
        if self.loses_geometry and batch.roles.boxes(batch.columns):
            masked = annotations.had_masks(batch, annotations.read_boxes(batch))
        for each in (transform, twin):
            self._set_limits(each, True)
        drawn = albumentations.draw(transform, rng.bits(), self._data(batch, first, masks))
        apply = partial(albumentations.applied, transform, drawn)
        drawn = drawn | ({"fill_mask": 0} if drawn.get("fill_mask") else {})
        on_instances = partial(albumentations.applied, twin, drawn)
        for name, column in images.items():
            batch.put(name, _transformed(column, "image", apply))
        after = batch.images(next(iter(images)))
        size_after = after.height, after.width
        for name, mask in masks.items():
            if mask is None:
                batch.put(name, np.zeros((0, *size_after), batch.first(name).dtype))
            elif batch.roles.of[name] == "masks":
                batch.put(name, _transformed(mask, "mask", on_instances))
            else:
                fill = self.params.get("fill_mask") or 0
                for value in np.ravel(fill).tolist():
                    annotation_specs.check_mask_fill(name, value, mask.dtype)
                batch.put(name, _transformed(mask, "mask", apply, fill))
        if self.loses_geometry:
            move = ForeignMove(self.transform, partial(self._points, twin, drawn), size_after)
            _follow_keypoints(batch, move)
            _follow_boxes(batch, on_instances, size, size_after, masked)
            batch.trail = trail.lost(batch.trail, batch.slots, f"{move.name} reports no moves")
            mark_moved_tiles(batch, self.transform not in _RESIZES)
            if batch.history is not None:
                batch.history.append(move)

    def _set_limits(self, transform: Any, hides_points: bool) -> None:
        limits = {"min_area": self.min_area, "min_visibility": self.min_visibility}
        albumentations.set_limits(transform, hides_points, **limits)

    def _data(self, batch: Batch, image: Images, masks: Mapping[str, Images | None]) -> Any:
        """Return what the transform may look at while it draws."""
        transform, roles = self._made()[0], batch.roles
        data = {"image": _frames(image)[0]}
        for name, mask in masks.items():
            if mask and roles.of[name] == "mask":
                data.setdefault("mask", albumentations.as_mask(_frames(mask)[0]))
        if self.loses_geometry:
            for name in roles.boxes(batch.columns)[:1]:
                annotations.read_boxes(batch)
                boxes = _shares(batch, name, (image.height, image.width))
                data["bboxes"] = self._chosen(batch, boxes)
        asked = [*transform.targets_as_params]
        asked += [getattr(transform, key, None) for key in ("metadata_key", "cropping_bbox_key")]
        data |= {n: batch.value(n) for n in asked if n in batch.columns and n not in data}
        if missing := [name for name in transform.targets_as_params if name not in data]:
            raise SpecError(f"{self.transform} needs the columns {missing}")
        return data

    def _chosen(self, batch: Batch, boxes: Array) -> Array:
        """Return the boxes that have one of the `bbox_labels`, if the transform names any."""
        if not self._wanted_labels:
            return boxes
        if len(labels := batch.sample().get(self.labels, ())) != len(boxes):
            raise SpecError(f"bbox_labels needs a column {self.labels!r} with a label for each box")
        return np.pad(boxes[np.isin(labels, self._wanted_labels), :4], ((0, 0), (0, 1)))

    def _points(
        self, transform: Any, drawn: dict[str, Any], points: Array, hides: bool
    ) -> tuple[Array, Array]:
        if not len(points):
            return np.zeros(0, np.int64), points
        if self.transform == "Mosaic":
            raise SpecError("keypoints cannot follow Mosaic. Use combine with T.Mosaic.")
        self._set_limits(transform, hides)
        moved = albumentations.applied(transform, drawn, "keypoints", _numbered(points))
        moved = np.reshape(moved, (-1, 6))
        return moved[:, 5].astype(np.int64), moved[:, :5]


def _numbered(rows: Array) -> Array:
    """Return rows with their numbers at the end, which Albumentations carries along."""
    return np.column_stack([rows, np.arange(len(rows))]).astype(np.float32)


def _frames(images: Images) -> Array:
    pixels = cpu.pixels_of(images)
    return pixels[..., 0] if images.layout == "HW" else pixels


def _transformed(images: Images, target: str, apply: _Apply, fill: Any = 0) -> Any:
    """Return a column after the transform. Every frame gets the same draws."""
    as_given: Any = partial(albumentations.as_mask, fill=fill) if target == "mask" else np.array
    results = [apply(target, np.ascontiguousarray(as_given(frame))) for frame in _frames(images)]
    array = np.stack([np.asarray(result) for result in results])
    if target == "mask":
        array = array.astype(images.dtype, copy=False)
    if not isinstance(results[0], np.ndarray):  # a tensor, whose channels may have moved
        array = array.reshape(*images.frames, *array.shape[1:])
        return array if target == "mask" else Images.of(array, "CHW", owned=True)
    cpu.replace_pixels(images, array if array.ndim > 3 else array[..., None])
    return images


def _shares(batch: Batch, name: str, size: tuple[int, int]) -> Array:
    """Return a column of boxes as Albumentations has them: numbered, in shares of the sides."""
    boxes = annotations.instances(batch, name, "boxes").values
    return _numbered(coordinates.clip(boxes, *size) / (size[::-1] * 2))


def _follow_boxes(
    batch: Batch,
    apply: _Apply,
    before: tuple[int, int],
    after: tuple[int, int],
    masked: Array | None,
) -> None:
    names = batch.roles.boxes(batch.columns)
    if not names:
        return
    given = annotations.read_boxes(batch)
    shares = annotations.visible_shares(batch, given)
    for name in reversed(names):  # so that the last to be moved decides which instances stay
        boxes = _shares(batch, name, before)
        parts = np.reshape(apply("bboxes", boxes) if len(boxes) else boxes, (-1, 5))
        # An instance that is cut into parts gets one box round them all.
        low, high = np.full((len(boxes), 2), np.inf), np.full((len(boxes), 2), -np.inf)
        np.minimum.at(low, parts[:, 4].astype(int), parts[:, :2])
        np.maximum.at(high, parts[:, 4].astype(int), parts[:, 2:4])
        whole = np.nan_to_num(np.hstack([low, high]), posinf=0, neginf=0) * (after[::-1] * 2)
        clipped = coordinates.clip(whole, *after)
        column = Ragged(clipped.astype(np.float32), np.array([len(boxes)]))
        annotations.put_instances(batch, name, column)
    spared = coordinates.areas(clipped) / np.maximum(coordinates.areas(whole), 1e-12)
    annotations.note_visible(batch, column, shares * spared, masked)
    batch.roles = batch.roles.with_moved_boxes
    annotations.keep(batch, column, (spared > 0) & (coordinates.areas(given.values) > 0))


def _follow_keypoints(batch: Batch, move: ForeignMove) -> None:
    """Move (N, K, 3) keypoints. Those that are lost or leave the image become invisible."""
    for name in batch.roles.named(batch.columns, "keypoints"):
        column = annotations.instances(batch, name, "keypoints").values
        points = column.reshape(-1, 3)
        placed = np.flatnonzero(np.isfinite(points).all(1) & points.any(1))
        # Albumentations counts from the centre of the first pixel.
        rows, moved = move.follow(np.pad(points[placed, :2] - 0.5, ((0, 0), (0, 3))), True)
        points[placed[rows], :2] = places = moved[:, :2] + 0.5
        inside = ((places >= 0) & (places <= move.size_after[::-1])).all(1)
        points[np.setdiff1d(placed, placed[rows[inside]]), 2] = 0
        batch.put(name, column.astype(np.float32))

"""A record of one run of a pipeline, and the way back from its output to its source."""

import math
from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from pixelmill.transforms.backends.annotations import annotation_specs, coordinates
from pixelmill.transforms.backends.annotations.coordinates import Converted, Moved
from pixelmill.transforms.codecs import is_pillow
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.config import call_text
from pixelmill.transforms.core.errors import ParameterError, SpecError, name_step
from pixelmill.transforms.core.moves import Move
from pixelmill.transforms.core.rng import Draw, RecordingRng, Rng
from pixelmill.transforms.core.roles import USUAL_ROLES
from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.engine import annotations
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.columns import finish
from pixelmill.transforms.engine.tensor_op import TensorOp
from pixelmill.transforms.program.images import Images

# The number of frames, the height and the width.
_Extent = tuple[int, int, int]
# A bare array with a longer first axis, and a last one as short as channels, has channels last.
_MOST_BANDS = 16


class TracedStep:
    """What one op did: its `draws`, the `moves` it made of them, and its `result`."""

    def __init__(self, op: Any, draws: list[Draw], sample: Batch, bare: bool) -> None:
        self.op = op
        self.name: str = op.name
        self.draws = draws
        self._history: list[Moved | Converted] = sample.history or []
        # A copy of the batch, so that no later step adds work to these images or writes to them.
        self._batch = sample.take(np.arange(sample.count))
        self._bare = bare and list(sample.columns) == ["image"]

    def __repr__(self) -> str:
        return f"TracedStep({call_text(self.op, self.name)}, moves={self.moves})"

    @property
    def moves(self) -> list[Move]:
        """The windows, scales, flips and warps, including those of the ops inside this one."""
        return [move for step in self._history if isinstance(step, Moved) for move in step.moves]

    @cached_property
    def result(self) -> Any:
        """The image or sample after this step. It is computed when first asked for."""
        self._batch.device = None  # only the images of a step come as tensors
        columns = self._batch.export(final=False)
        return columns["image"] if self._bare else columns


class Trace:
    """One run of a pipeline: its `output`, its `steps`, and `invert` for predictions."""

    def __init__(self, op: Any, x: Any, seed: int | None, columns: dict[str, Any]) -> None:
        self.steps: list[TracedStep] = []
        self._bare = x is not None and not isinstance(x, Mapping)
        self._roles = USUAL_ROLES
        self._obstacle: str | None = None
        # Work that calls Python draws only when it is computed, so draws are listed at the end.
        self._draws: list[dict[int, Draw]] = []
        watched = [s._replace(op=_Watched(s.op, self)) for s in op.op_runner.steps]
        self.output = TensorOp(op, watched)(x, seed=seed, **columns)
        for step, draws in zip(self.steps, self._draws, strict=True):
            step.draws += draws.values()

    def invert(
        self,
        *,
        boxes: Any = None,
        keypoints: Any = None,
        mask: Any = None,
        masks: Any = None,
        polygons: Any = None,
        rotated_boxes: Any = None,
    ) -> dict[str, Any]:
        """Map predictions on the output back to the upright source image, keeping every row.

        Args:
            boxes: (N, 4), in the format that the pipeline gives. They come back in the format that
                it takes, clipped to the image.
            keypoints: (N, K, 2 or more), of which x and y move.
            mask: (H, W). What the output did not show is filled.
            masks: (N, H, W) or (N, 1, H, W).
            polygons: For each instance, a list of (V, 2) arrays.
            rotated_boxes: (N, 5): centre x, centre y, width, height and degrees.
        """
        given = {"boxes": boxes, "keypoints": keypoints, "mask": mask, "masks": masks}
        shapes = {"polygons": polygons, "rotated_boxes": rotated_boxes}
        if all(value is None for value in (given | shapes).values()):
            raise ParameterError(
                "invert: pass boxes=, keypoints=, mask= or masks=, or polygons= or rotated_boxes="
            )
        way = self._way_back()
        moved = [step for step in way if isinstance(step, Moved)]
        result = {}
        try:
            if boxes is not None:
                result["boxes"] = _invert_boxes(boxes, way)
            if keypoints is not None:
                pairs = self._roles.flip_pairs
                result["keypoints"] = annotations.keypoints_along(keypoints, moved, pairs)
            if mask is not None:
                result["mask"] = _invert_masks("mask", mask, moved, self._roles.fill_of("mask"))
            if masks is not None:
                result["masks"] = _invert_masks("masks", masks, moved, None)
            for role, value in shapes.items():
                if value is not None:
                    result[role] = annotations.shapes_along(role, value, moved)
        except SpecError as error:
            name_step(error, "invert")
            raise
        return result

    def _way_back(self) -> list[Moved | Converted]:
        if self._obstacle:
            raise SpecError(f"invert: {self._obstacle}")
        way: list[Moved | Converted] = []
        for number, step in enumerate(self.steps):
            for done in step._history:
                if isinstance(done, Converted):
                    way.append(Converted(done.new, done.old, done.size))
                    continue
                try:
                    way.append(done.inverse())
                except SpecError as error:
                    raise SpecError(f"invert: step {number}, {done.name}, {error}") from None
        return way[::-1]

    def _watch(self, op: Any, batch: Batch, rng: Rng) -> list[Batch] | None:
        draws: dict[int, Draw] = {}
        before, batch.history = _extents(batch), []
        parts: list[Batch] | None = op.plan_batch(batch, cast(Rng, RecordingRng(rng, draws)))
        batch = parts[0] if parts else batch
        self._roles = batch.roles
        if op.is_bookkeeping:
            return parts
        if not (self._obstacle or _explains(batch.history or [], before, _extents(batch))):
            self._obstacle = (
                f"step {len(self.steps)}, {op.name}, has no inverse: it changes the image's "
                "shape other than by moves. To write an op that has one, subclass GeometricOp."
            )
        self.steps.append(TracedStep(op, [], batch, self._bare))
        self._draws.append(draws)
        return parts


class _Watched:
    """Stands for an op in a runner, and has a trace run it."""

    def __init__(self, op: Any, trace: Trace) -> None:
        self._op, self._trace = op, trace

    def __getattr__(self, name: str) -> Any:
        return getattr(self._op, name)

    def for_batch(self, rng: Rng) -> "_Watched":
        return _Watched(self._op.for_batch(rng), self._trace)

    def plan_batch(self, batch: Batch, rng: Rng) -> list[Batch] | None:
        return self._trace._watch(self._op, batch, rng)


def _extents(batch: Batch) -> set[_Extent] | None:
    """Return the extents that the image may have, since a bare array does not say its layout."""
    names = batch.roles.named(batch.columns, "image")
    value = batch.first("image" if "image" in names else names[0]) if names else None
    if isinstance(value, Images) and value.declared:
        return {(math.prod(value.frames), value.height, value.width)}
    shape = () if is_pillow(value) else tuple(getattr(value, "shape", ()))
    if not shape:
        return None  # a file, or a Pillow image that may yet be turned upright
    if len(shape) < 3:
        return {(1, shape[0], shape[-1])}
    count = math.prod(shape[:-3])
    if shape[-1] <= 4 and shape[-3] > _MOST_BANDS:  # or a crop of rows could pass for one of bands
        return {(count, shape[-3], shape[-2])}
    return {(count, shape[-3], shape[-2]), (count, shape[-2], shape[-1])}


def _explains(history: list[Any], before: set[_Extent] | None, after: set[_Extent] | None) -> bool:
    """Say whether the moves in `history` account for the change in the image's extent."""
    for step in history:
        if isinstance(step, Moved):
            size = (step.height, step.width)
            counts = [1] if before is None else [seen[0] for seen in before if seen[1:] == size]
            before = {(count, *step.size_after) for count in counts}
    return before is None or after is None or bool(before & after)


def _invert_boxes(value: Any, way: list[Moved | Converted]) -> Array:
    boxes = annotations.numbers("boxes", "boxes", value)
    last = next((step for step in reversed(way) if isinstance(step, Moved)), None)
    for step in way:
        if isinstance(step, Converted):
            boxes = coordinates.convert(boxes, step)
            continue
        for move, before, _ in step.each():
            boxes = coordinates.move_boxes(boxes, move, *before)
        if step is last:
            boxes = coordinates.clip(boxes, *step.size_after)
    return boxes.astype(np.float32, order="C")


def _invert_masks(role: str, value: Any, way: list[Moved], fill: float | None) -> Array:
    array = annotations.as_array(role, value)
    if role == "masks" and array.ndim and not len(array):
        size = way[-1].size_after if way else array.shape[-2:]
        return np.zeros((0, *array.shape[1:-2], *size), array.dtype)
    if role == "mask" or array.ndim != 4:
        annotation_specs.check_shape(role, role, array.shape)
    annotation_specs.check_mask_fill(role, fill or 0, array.dtype)
    masks = Images.of(array, annotation_specs.mask_layout(role, array.ndim, 0), owned=False)
    for step in way:
        annotation_specs.check_size(role, (masks.height, masks.width), (step.height, step.width))
        for move in step.moves:
            masks.move(annotations.for_masks(move, fill))
    return np.asarray(finish(masks))

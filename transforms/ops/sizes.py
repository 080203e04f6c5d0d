"""The sizes that an op gives, worked out for a whole dataset without a pixel."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pixelmill.transforms.core.errors import ParameterError, SpecError
from pixelmill.transforms.core.moves import size_after
from pixelmill.transforms.core.rng import NO_DRAWS
from pixelmill.transforms.core.rowwise import PerRow, is_vectorized
from pixelmill.transforms.core.spec import Array, Spec
from pixelmill.transforms.ops.bases.cutting import Cutting, Reshaping
from pixelmill.transforms.ops.bases.geometric import GeometricOp, Size
from pixelmill.transforms.ops.bases.operation import Operation, is_ours
from pixelmill.transforms.ops.pipeline import Pipeline
from pixelmill.transforms.ops.schedule import Schedule
from pixelmill.transforms.ops.tiles import Tiling

_ANY_IMAGE = Spec((None, None, None), None, "HWC")
# An op may compare each size with a table, so it gets this many at a time.
_CHUNK = 8192
# No op of ours that changes sizes leaves both of these alone.
_TRIAL_SIZES = ((101, 103), (10007, 9973))


def output_sizes(op: Operation, heights: Any, widths: Any, epoch: int = 0) -> tuple[Array, Array]:
    """Return the heights and widths that an op gives upright images of these heights and widths.

    For patches that is the size which is cut, and for tiles that of a column of all of them. A size
    that the op refuses becomes 0 x 0, which stays so. Raise `SpecError` if the sizes depend on a
    draw, or if the op does not say what they are.
    """
    sizes = np.array([heights, widths], np.int64).reshape(2, -1)
    if sizes.size and not 0 <= sizes.min() <= sizes.max() < 1 << 31:
        raise ParameterError(
            f"{op.name}: an image's sides must be from 1 to {(1 << 31) - 1:,} pixels; "
            f"got sides from {sizes.min()} to {sizes.max()}"
        )
    new_heights, new_widths = _after(op, _ANY_IMAGE, sizes, epoch)
    return new_heights, new_widths


def _after(op: Operation, spec: Spec, sizes: Array, epoch: int) -> Array:
    """Return (2, N) sizes after an op. `spec` holds all that is known of the images but those."""
    if not (taken := sizes.all(0)).all():
        result = np.zeros_like(sizes)
        result[:, taken] = _after(op, spec, sizes[:, taken], epoch)
        return result
    if isinstance(op, Schedule):
        return _after(op.op_at(epoch), spec, sizes, epoch)
    if isinstance(op, Tiling):
        return _one_by_one(op, op.stacked_size, sizes)
    if isinstance(op, Reshaping):  # it cuts patches, or only adds and renames columns
        return sizes
    if None not in (size := _by_spec(op, spec, None, None)):
        return np.array(size).reshape(2, 1).repeat(sizes.shape[1], 1)
    if isinstance(op, Pipeline):
        for step in op.ops:
            sizes = _after(step, spec, sizes, epoch)
            if isinstance(step, Cutting):
                break
            if isinstance(after := step.infer(spec), Spec):
                spec = after.replace(height=None, width=None, range=None)
        return sizes
    if keeps_size(op, spec):
        return sizes
    if not isinstance(op, GeometricOp):
        return _one_by_one(op, partial(_by_spec, op, spec), sizes)
    if is_vectorized(op.moves) and not op.is_random:
        return _in_chunks(op, lambda h, w: size_after(op.moves(h, w, NO_DRAWS), h, w), sizes)
    return (_in_chunks if is_vectorized(op.output_size) else _one_by_one)(op, op.output_size, sizes)


def _by_spec(op: Operation, spec: Spec, height: int | None, width: int | None) -> Size:
    after = op.infer(spec.replace(height=height, width=width))
    is_image = isinstance(after, Spec) and len(after.shape or ()) > 1
    return (after.height, after.width) if is_image else (None, None)


def keeps_size(op: Operation, spec: Spec = _ANY_IMAGE) -> bool:
    """Say whether an op of ours is sure to leave every size as it is."""
    try:
        return _keeps_trial_sizes(op, spec)
    except SpecError:  # it takes only some sizes, as `PadToSize` does
        return False


def _keeps_trial_sizes(op: Operation, spec: Spec) -> bool:
    if isinstance(op, GeometricOp):  # only one that can do without the other side is sure to
        halves = (101, None), (None, 103)
        return is_ours(op.output_size) and all(op.output_size(*size) == size for size in halves)
    if not (is_ours(op.output_spec) and all(keeps_size(inner, spec) for inner in op.inner_ops)):
        return False
    return all(_by_spec(op, spec, *size) == size for size in _TRIAL_SIZES)


def _in_chunks(op: Operation, rule: Callable[[PerRow, PerRow], Any], sizes: Array) -> Array:
    result = np.empty_like(sizes)
    for start in range(0, sizes.shape[1], _CHUNK):
        chunk = slice(start, start + _CHUNK)
        try:
            result[0, chunk], result[1, chunk] = rule(*sizes[:, chunk])
        except SpecError:  # it names only the first size that it refuses
            result[:, chunk] = _one_by_one(op, rule, sizes[:, chunk])
    return result


def _one_by_one(op: Operation, rule: Callable[[int, int], Size], sizes: Array) -> Array:
    """Ask once for each distinct size."""
    distinct, numbers = np.unique(sizes[0] << 32 | sizes[1], return_inverse=True)
    results = []
    for both in distinct.tolist():
        height, width = divmod(both, 1 << 32)
        try:
            size = rule(height, width)
        except SpecError:  # such an image is a bad sample, which fails when its turn comes
            size = 0, 0
        if None in size:
            raise SpecError(f"{op.name}: {_unknown(op, height, width)}")
        results.append(size)
    return np.array(results, np.int64).reshape(-1, 2).T[:, numbers]


def _unknown(op: Operation, height: int, width: int) -> str:
    if op.is_random:
        return (
            f"the size that it gives a {height} x {width} image is random, so it cannot be known "
            "beforehand. Use an op whose output size follows from the input's, such as "
            "ResizeToBucket, Resize or Letterbox."
        )
    return (
        "does not say what size it gives, so that cannot be known beforehand. Leave it out, or "
        "write it as a GeometricOp, or as an op with an output_spec."
    )

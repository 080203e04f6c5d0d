"""Finds and undoes the ops that change the numbers that stand for a colour, and not the colour."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pixelmill import dataset as ds
from pixelmill import transforms as T
from pixelmill.colours import BYTES, black_and_white, rgb_bytes
from pixelmill.dataset.stages.map import Map
from pixelmill.transforms.core.config import parameters_of

_UNITS = (T.Normalize, T.Rescale, T.ToTensor, T.ToDtype, T.ConvertImageDtype, T.TypeCast)
# Levels so far outside 0..255 are no overshoot of a resize or of noise: the source was not bytes.
_LOWEST, _HIGHEST = -255, 510


def unit_changes(op: T.Operation, column: str) -> list[Any]:
    """Return the ops within `op` that change the units of a column."""
    if isinstance(op, T.Views) and column in op.views:
        return unit_changes(op.views[column], column)
    if isinstance(op, T.Pipeline):
        return [change for part in op.ops for change in unit_changes(part, column)]
    if isinstance(op, T.Schedule):
        return unit_changes(op.inner_ops[0], column)
    if isinstance(op, T.NormalizePad):
        return [T.Normalize(op.mean, op.std)]
    return [op] if isinstance(op, _UNITS) else []


def unit_changes_in(data: ds.Dataset, column: str) -> list[Any]:
    """Return the ops in a dataset's stages that have changed the units of a column."""
    changes: list[Any] = []
    while data.parent_datasets:
        if data.name in ("concat", "mix"):
            first, *others = (unit_changes_in(part, column) for part in data.parent_datasets)
            return first + changes if all(other == first for other in others) else changes
        if data.name == "rename":
            renamed = parameters_of(data)["columns"]
            column = next((old for old, new in renamed.items() if new == column), column)
        elif isinstance(data, Map) and isinstance(data.op, T.Operation):
            written = data.output_names or data.input_names
            if not written or column in written or column not in data.data.spec:
                changes = unit_changes(data.op, column) + changes
            column = dict(zip(written, data.input_names, strict=False)).get(column, column)
        data = data.parent_datasets[0]
    return changes


def changed_ends(ends: Any, channels: int, changes: Sequence[Any]) -> Any:
    """Return each channel's black and white after `changes`, or None if the channels differ."""
    counts = {len(change.mean) for change in changes if isinstance(change, T.Normalize)}
    if not counts <= {1, channels}:
        return None
    ends = np.repeat(ends.reshape(2, 1, 1), channels, 2)
    try:
        for change in changes:
            ends = change.apply(ends, T.Rng(0))
    except T.SpecError:  # a scaling of floats that a function had put in 0..1
        return None
    return ends


def restored(pixels: Any, changes: Sequence[Any]) -> Any:
    """Return an HWC image as RGB bytes: as it was before `changes`, or else stretched to fit."""
    means = [len(change.mean) for change in changes if isinstance(change, T.Normalize)]
    if pixels.shape[2] == 4 and 3 in means:  # the channel that NormalizePad adds
        pixels = pixels[..., :3]
    ends = changed_ends(BYTES, pixels.shape[2], changes) if changes else None
    if pixels.dtype.kind == "f" and ends is not None and (ends[0] != ends[1]).all():
        black, white = ends.astype(np.float64)
        pixels = (pixels - black) / (white - black) * 255
        low, high = black_and_white(pixels)
        was_in_unit_range = 0.05 < high < 1.05 and not np.allclose(pixels, pixels.round(), 0, 0.01)
        if low >= _LOWEST and high <= _HIGHEST and not was_in_unit_range:
            return rgb_bytes(pixels, BYTES)
    return rgb_bytes(pixels, black_and_white(pixels))

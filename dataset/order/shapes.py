"""The shape that an op will give each sample, found by following its rows back to a source."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pixelmill.dataset.core.base import Dataset
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.core.request import Request, Rows
from pixelmill.dataset.core.stage import Stage
from pixelmill.dataset.order.epochs import AtEpoch
from pixelmill.dataset.order.headers import TURNED, TURNED_TIFF
from pixelmill.dataset.order.image_sizes import stored_sizes
from pixelmill.dataset.order.lookup import name_before
from pixelmill.dataset.stages.join import Join, Zip
from pixelmill.dataset.stages.map import Map
from pixelmill.transforms.core.errors import ParameterError, SpecError
from pixelmill.transforms.ops.bases.operation import Operation
from pixelmill.transforms.ops.decode import Decode
from pixelmill.transforms.ops.schedule import Schedule
from pixelmill.transforms.ops.sizes import output_sizes

# A shape is one number, with the height above the width. This one is that of a bad image.
NO_SHAPE = 0
_NOT_YET = -1
# The shapes of several epochs are hashed into one, by a large odd factor.
_HASH_FACTOR, _POSITIVE = 0x5851F42D4C957F2D, 2**63 - 1


class Shapes:
    """Works out the shapes that `ops` give the images in a column, each of them once."""

    def __init__(self, data: Dataset, column: str, ops: Sequence[Operation], caller: str) -> None:
        self._data, self._column, self._ops, self._caller = data, column, ops, caller
        # Those of the parents that the images come from. With none, they are measured here.
        self._earlier: list[Shapes] = []
        self._known: Rows | None = None
        if isinstance(data, Stage) and (before := _step_back(data, column)):
            parents = data.parent_datasets
            if isinstance(data, Zip):
                parents = (next((one for one in parents if column in one.spec), parents[0]),)
            distinct = {id(parent): parent for parent in parents}.values()
            self._earlier = [
                Shapes(parent, before[0], (*before[1], *ops), caller) for parent in distinct
            ]

    @classmethod
    def of_images(cls, data: Dataset, ops: Sequence[Operation], caller: str) -> "Shapes":
        """Return the shapes of a dataset's first image column."""
        schema = data.sample_schema
        column = next(iter(schema.roles.named(schema.columns, "image")), "image")
        if column not in schema.columns and not schema.partial:
            raise SpecError(f"{caller}: there is no 'image' column among {list(schema.columns)}")
        return cls(data, column, ops, caller)

    def in_epoch(self, epoch: Epoch) -> Rows:
        """Return each sample's shape, in the order of an epoch."""
        rows = np.arange(len(self._data))
        shapes = np.empty(len(rows), np.int64)
        if len(rows):
            self._follow(Request(rows, rows, rows, epoch), shapes)
        return shapes

    def _follow(self, request: Request, out: Rows) -> None:
        if not (self._earlier and isinstance(self._data, Stage)):
            out[request.slots] = self._measured(request.rows)
            return
        earlier = {id(shapes._data): shapes for shapes in self._earlier}
        for parent, part in self._data.parent_requests(request):
            if id(parent) in earlier:
                earlier[id(parent)]._follow(part, out)

    def _measured(self, rows: Rows) -> Rows:
        data, caller = self._data, self._caller
        if data.random_stages:
            raise ParameterError(
                f"{caller}: cannot tell the sizes of images from a {data.name} stage that follows "
                f"{data.random_stages[0].name}. Put that {data.name} after {caller}."
                if data.random_stages[0] is not data
                else f"{caller}: cannot tell the sizes that {data.name} gives. "
                f"Put it after {caller}."
            )
        if (known := self._known) is None:
            known = self._known = np.full(len(data), _NOT_YET)
        if len(new := rows[known[rows] == _NOT_YET]):
            stored = stored_sizes(data, self._column, new, caller)
            known[new] = _shapes_of_stored(self._ops, stored, caller)
        return known[rows]


def _step_back(stage: Stage, column: str) -> tuple[str, tuple[Operation, ...]] | None:
    """Return what a column is called before a stage, and the ops that it then goes through."""
    if isinstance(stage, Join | AtEpoch):
        return column, ()
    if (name := name_before(stage, column)) is not None:
        return name, ()
    if not isinstance(stage, Map) or not isinstance(stage.op, Operation) or stage.output_names:
        return None
    return (column, (stage.op,)) if column in stage.data.sample_schema.columns else None


def shapes_after(ops: Sequence[Operation], heights: Any, widths: Any, caller: str) -> Rows:
    """Return a number for each size, which two share if the ops give them one shape in every epoch.

    So the runs suit every op of a `Schedule`, and the epochs keep one length.
    """
    starts = {
        epoch for op in _with_inner_ops(ops) if isinstance(op, Schedule) for epoch, _ in op.ops
    }
    shapes = np.zeros(len(heights), np.int64)
    for epoch in sorted({0, *starts}):
        sizes = heights, widths
        try:
            for op in ops:
                sizes = output_sizes(op, *sizes, epoch)
        except SpecError as error:
            raise SpecError(f"{caller}: {error}") from None
        shapes = (shapes * _HASH_FACTOR + (sizes[0] << 32 | sizes[1])) & _POSITIVE
    return shapes


def _shapes_of_stored(ops: Sequence[Operation], stored: Rows, caller: str) -> Rows:
    heights, widths, turns = stored.T
    exif = next((op.exif for op in _with_inner_ops(ops) if isinstance(op, Decode)), True)
    swapped = np.isin(turns, {True: [TURNED, TURNED_TIFF], "tiff": [TURNED_TIFF], False: []}[exif])
    sizes = np.where(swapped, widths << 32 | heights, heights << 32 | widths)
    distinct, numbers = np.unique(sizes, return_inverse=True)
    heights, widths = np.divmod(distinct, 1 << 32)
    shapes: Rows = shapes_after(ops, heights, widths, caller)[numbers]
    return shapes


def _with_inner_ops(ops: Sequence[Operation]) -> list[Operation]:
    return [one for op in ops for one in (op, *_with_inner_ops(op.inner_ops))]

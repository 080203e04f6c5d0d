"""Keeps partners and replacements inside a window or a bucket, through the stages after it."""

from typing import Any

import numpy as np

from pixelmill.dataset.core.base import random_row
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.core.request import Request
from pixelmill.dataset.core.stage import Stage
from pixelmill.transforms.core.rng import Key


def spare_through(stage: Stage, draw: Key, row: Any, epoch: Epoch, stride: int = 1) -> Any:
    """Return `spare_row` for a stage that has its parents' rows in order, `stride` apart.

    After `shuffle(window=)` or `group` the parent chooses. Otherwise any row will do.
    """
    if not (stage.lane_count or stage.group_size):
        return random_row(draw, len(stage))
    rows = np.atleast_1d(row)
    draws = np.broadcast_to(np.asarray(draw, np.uint64), rows.shape)
    spares = rows.copy()
    parts = list(stage.parent_requests(Request(rows, rows, np.arange(len(rows)), epoch)))
    for parent, part in reversed(parts):  # of zipped datasets, the first decides
        chosen = parent.spare_row(draws[part.slots], part.rows, part.epoch)
        # Below zero is a place among all ranks, and this rank has a row in the same step.
        chosen = np.where(chosen < 0, ~chosen // parent.shard_ranks[1], chosen)
        chosen = np.minimum(chosen, len(parent) - 1)
        spares[part.slots] = rows[part.slots] + (chosen - part.rows) * stride
    spares = np.where(spares < len(stage), spares, rows)
    return spares if type(row) is np.ndarray else spares.item()

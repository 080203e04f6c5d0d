"""Datasets of numbers, and the orders in which they come."""

import numpy as np

from pixelmill import dataset as ds
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.core.request import Request


def numbered(count, start=0):
    return ds.Arrays(n=np.arange(start, start + count))


def epoch_of(data, epoch=0, column="n", **options):
    loader = ds.Loader(data.batch(data.group_size or 500), workers=0, **options)
    loader.set_epoch(epoch)
    return [value for batch in loader for value in batch[column].tolist()]


def rows_at(data, positions):
    """What a stage on `numbered` gives at some positions of epoch 0, without making samples."""
    rows = np.array(positions)
    ((_, asked),) = data.parent_requests(Request(rows, rows, np.arange(len(rows)), Epoch()))
    return asked.rows

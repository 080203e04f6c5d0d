"""Has a pool's threads compute the images of a batch."""

import math
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import NamedTuple

import numpy as np

from pixelmill.transforms.backends import cpu
from pixelmill.transforms.backends.torch.run import settle_sources
from pixelmill.transforms.core.errors import DataError, SpecError, mark_row, marked_row
from pixelmill.transforms.core.moves import Move, Warp
from pixelmill.transforms.core.rowwise import PerRow
from pixelmill.transforms.core.spec import Array, Layout
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.workers import Workers
from pixelmill.transforms.program.device_images import DeviceImages
from pixelmill.transforms.program.images import Images

# A thread cannot be stopped within a native call, so one has about this many pixels at most.
_CALL_PIXELS = 32 << 20


def run_shared(
    job: cpu.Job,
    workers: Workers,
    on_error: Callable[[Exception], None] | None = None,
    *,
    most_rows: int | None = None,
) -> None:
    """Run a job with the help of idle threads. After `on_error`, it goes on with the next row.

    A thread takes `most_rows` at a time, at most. With few, the threads end closer together.
    """

    def run(rows: slice) -> None:
        workers.check()
        start, row = perf_counter(), rows.start
        while row < rows.stop:
            try:
                job.run(row, rows.stop)
                break
            except (DataError, SpecError) as error:
                if on_error is None:
                    raise
                row = marked_row(error) or 0
                on_error(mark_row(error, row))
                row += 1
        workers.clock.add(computing=perf_counter() - start)

    if job.count == 1:
        run(slice(0, 1))
    else:
        workers.share_rows(run, job.count, most_rows or _CALL_PIXELS // job.mean_pixels)


def settle_on_cpu(images: Images, workers: Workers) -> None:
    """Do the part of the images' program that is the CPU's."""
    settle = partial(
        cpu.settle, empty=workers.buffers.empty, run=partial(run_shared, workers=workers)
    )
    if isinstance(images, DeviceImages):
        settle_sources(images, settle)
    else:
        settle(images)


def computed_rows(batch: Batch) -> list[Batch]:
    """Return a batch for each row, whose images are computed and have arrays of their own."""
    planned = {n: c for n, c in batch.columns.items() if type(c) is Images and batch.count > 1}
    targets = [cpu.Target(images, cpu.separate_arrays(images)) for images in planned.values()]
    if targets:
        try:
            run_shared(cpu.Job(targets), batch.context.workers)
        except Exception as error:
            raise batch.blame(error) from error.__cause__
    columns = dict(batch.columns)
    for name, (images, arrays, _) in zip(planned, targets, strict=True):
        columns[name] = [like(images, array) for array in arrays]
    batch = batch.with_columns(columns)
    return batch.each_row() or [batch]


class Outline(NamedTuple):
    """What `like` needs of images, without their program and the files that it holds."""

    layout: Layout
    declared: bool


def like(example: Images | Outline, array: Array, *, stacked: bool = False) -> Images:
    """Return an array of our own as images with the layout of `example`."""
    images = Images.of(array, example.layout, owned=True, stacked=stacked)
    images.declared = example.declared
    return images


def add_move(images: Images, move: Move, where: PerRow = True) -> None:
    """Add a move. A user's warp with a matrix for each frame has no instruction, so it runs now."""
    if (
        type(move) is Warp
        and type(move.matrix) is not tuple
        and images.count == 1
        and images.frames
    ):
        shape = np.shape(move.matrix)
        if shape[1:] == (3, 3) and shape[0] > 1 and math.prod(images.frames) % shape[0] == 0:
            cpu.warp_each_frame(images, move)
            return
    images.move(move, where)

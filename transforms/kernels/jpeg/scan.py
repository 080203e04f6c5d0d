"""Walks a JPEG's MCUs, decoding those of a window, and notes or follows checkpoints."""

from typing import NamedTuple

from pixelmill.transforms.kernels.jit import guarded
from pixelmill.transforms.kernels.jpeg.colour import Planes
from pixelmill.transforms.kernels.jpeg.entropy import fill_pairs, read_block, unstuff
from pixelmill.transforms.kernels.jpeg.header import Bytes, Frame, Shorts, Tables, Words, short
from pixelmill.transforms.kernels.jpeg.transform import transform

_BLOCKS_PER_CHECKPOINT = 24
# A checkpoint is a bit offset above three predictors.
_PREDICTOR_BITS, _OFFSET_BITS = 12, 27
_PREDICTOR_BIAS = 1 << _PREDICTOR_BITS - 1


class Scan(NamedTuple):
    """A file being decoded."""

    frame: Frame
    tables: Tables
    pairs: Words
    # The entropy-coded data, unstuffed.
    stream: Bytes
    checkpoints: Words
    # Whether the checkpoints are still to be written.
    is_new: bool
    predictors: Words
    # Zeros, between blocks.
    block: Shorts


@guarded
def spacing(frame: Frame) -> int:
    """Return how many MCUs lie between checkpoints."""
    return _BLOCKS_PER_CHECKPOINT // (frame.tall * frame.wide + frame.components - 1)


@guarded
def _note(scan: Scan, bit: int, number: int) -> None:
    """Write a checkpoint."""
    for predictor in scan.predictors:
        if abs(predictor) >= _PREDICTOR_BIAS:
            raise ValueError
        bit = bit << _PREDICTOR_BITS | predictor + _PREDICTOR_BIAS
    scan.checkpoints[number] = bit


@guarded
def _recall(scan: Scan, number: int) -> int:
    """Restore a checkpoint's predictors, and return its bit offset."""
    bit = int(scan.checkpoints[number])
    for component in range(2, -1, -1):
        scan.predictors[component] = (bit & 2 * _PREDICTOR_BIAS - 1) - _PREDICTOR_BIAS
        bit >>= _PREDICTOR_BITS
    return bit


@guarded
def _restart(scan: Scan, bit: int, number: int) -> int:
    """Step over the restart marker that is due, and return the bit after it."""
    at = bit + 7 >> 3
    if short(scan.stream, at) != 0xFFD0 + (number & 7):
        raise ValueError
    scan.predictors[:] = 0
    return (at + 2) * 8


@guarded
def _walk(
    scan: Scan, bit: int, first: int, shown: int, stop: int, planes: Planes, data: Bytes
) -> int:
    """Read MCUs `first` to `stop`, and write those from `shown`, which share a row, to `data`."""
    frame, stream, block = scan.frame, scan.stream, scan.block
    (huffman, steps, chosen), apart, stride = scan.tables, spacing(frame), planes.stride
    row = shown // frame.columns - planes.top // (frame.tall * planes.size)
    for mcu in range(first, stop):
        if scan.is_new and mcu % apart == 0:
            _note(scan, bit, mcu // apart)
        if frame.interval and mcu and mcu % frame.interval == 0:
            bit = _restart(scan, bit, mcu // frame.interval - 1)
        tall, wide, size = frame.tall, frame.wide, planes.size
        for component in range(frame.components):
            dc, ac = huffman[chosen[component, 0]], huffman[chosen[component, 1]]
            pairs, quantiser = scan.pairs[chosen[component, 1] & 1], steps[chosen[component, 2]]
            corner = planes.starts[component] + (row * tall * stride + (mcu - shown) * wide) * size
            predictor = scan.predictors[component]
            for number in range(tall * wide):
                if mcu < shown or size == 1:
                    bit, difference = read_block(stream, bit, dc, ac, pairs, None)
                else:
                    bit, difference = read_block(stream, bit, dc, ac, pairs, block)
                predictor += difference
                if mcu >= shown:
                    block[0] = predictor
                    # As `wide` is 1 or 2, this is `number // wide` down and `number % wide` across.
                    at = corner + ((number >> wide - 1) * stride + (number & wide - 1)) * size
                    transform(block, quantiser, size, data, at, stride)
            scan.predictors[component] = predictor
            tall, wide, size = 1, 1, planes.colour_size
    return bit


@guarded
def read_window(file: Bytes, scan: Scan, planes: Planes, data: Bytes) -> None:
    """Decode the blocks of `planes` into `data`. A new file must be whole and undamaged."""
    frame, apart = scan.frame, spacing(scan.frame)
    size, restarts = unstuff(file, frame.start, scan.stream)
    if size * 8 >> _OFFSET_BITS:  # 16 MiB
        raise ValueError
    for table in range(2):
        fill_pairs(scan.tables.huffman[2 + table], scan.pairs[table])
    tall, wide = frame.tall * planes.size, frame.wide * planes.size
    mcu = bit = 0 * size  # a literal would compile the walk once more
    for row in range(planes.top // tall, (planes.top + planes.rows) // tall):
        shown = row * frame.columns + planes.left // wide
        if not scan.is_new and shown - shown % apart > mcu:
            mcu, bit = shown - shown % apart, _recall(scan, shown // apart)
        stop = shown + planes.columns // wide
        mcu, bit = stop, _walk(scan, bit, mcu, shown, stop, planes, data)
    if scan.is_new:
        bit = _walk(scan, bit, mcu, frame.mcus, frame.mcus, planes, data)
        expected = (frame.mcus - 1) // frame.interval if frame.interval else 0
        if bit + 7 >> 3 != size or restarts != expected:
            raise ValueError

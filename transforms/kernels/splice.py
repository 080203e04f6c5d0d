"""Cuts a rectangle out of a sequential JPEG without decoding it.

Huffman data has no random access. So `scan` walks a file once and notes checkpoints: every few
MCUs, the bit offset and the DC predictors. From those, `cut` finds each row of a rectangle and
copies its bits into a small, valid JPEG. Only the first DC difference of each component in a run
must be written anew, in one of twelve 16-bit codes that are added to the DC tables for this.

A file's bytes steer every index here, so each access is checked. `IndexError` and `ValueError`
mean that the file does not suit. Nothing allocates, as numba leaks memory when it raises.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from pixelmill.transforms.kernels.jit import (
    INT,
    group_of,
    guarded,
    intrinsic,
    kernel,
    reads,
    writes,
)

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int32]
Words = NDArray[np.int64]
U: Any = np.uint64

_BLOCKS_PER_CHECKPOINT = 24
# A checkpoint is a bit offset above three predictors.
_PREDICTOR_BITS, _OFFSET_BITS = 12, 27
_PREDICTOR_BIAS = 1 << _PREDICTOR_BITS - 1
_DC_SIZES = 12

# `state` has a row for each Huffman table (DC 0 and 1, AC 0 and 1), then one for the frame.
# A table's row: an entry for each `_PEEK` bits; the limit and the symbol offset of each code
# length; the symbols; where the file defines the table.
_PEEK = 10
_LIMITS = 1 << _PEEK
_OFFSETS, _SYMBOLS = _LIMITS + 17, _LIMITS + 34
_DEFINED_AT = _SYMBOLS + 256
STATE_SHAPE = (5, _DEFINED_AT + 1)
# The frame's row: these facts, the three predictors as read and as written, and for each block
# of an MCU its component, DC table and AC table.
_FRAME = 4
_HEIGHT, _WIDTH, _MCU_HEIGHT, _MCU_WIDTH, _COLUMNS, _MCUS, _BLOCKS, _RESTART, _SOF = range(9)
_READ, _WRITTEN, _PLAN = 9, 12, 15
# Four short symbols are taken from one load, which holds 57 bits or more.
_SHORT = 15
_WORK_PER_BYTE, _WORK_BESIDES = 4, 4096


def work_size(file_sizes: Sequence[int]) -> int:
    """Return how much scratch memory `scan` and `cut` need for these files."""
    return _WORK_PER_BYTE * sum(file_sizes) + _WORK_BESIDES * len(file_sizes)


def _word_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), ir.IntType(64).as_pointer())


@intrinsic
def _unchecked_load(_: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _word_pointer(context, builder, signature, args)
        return builder.bswap(builder.load(pointer, align=1))

    return types.uint64(array, INT), emit


@intrinsic
def _unchecked_store(_: Any, array: Any, at: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _word_pointer(context, builder, signature, args)
        builder.store(builder.bswap(args[2]), pointer, align=1)

    return types.void(array, INT, types.uint64), emit


@guarded
def _load(array: Bytes, at: int) -> Any:
    """Return eight bytes as a big-endian word."""
    if at < 0 or at + 8 > len(array):
        raise IndexError
    return _unchecked_load(array, at)


@guarded
def _store(array: Bytes, at: int, word: Any) -> None:
    if at < 0 or at + 8 > len(array):
        raise IndexError
    _unchecked_store(array, at, word)


@guarded
def _peek(stream: Bytes, bit: int) -> Any:
    """Return a word whose highest 57 bits or more are the stream's from `bit` on."""
    return _load(stream, bit >> 3) << U(bit & 7)


@guarded
def _short(data: Bytes, at: int) -> int:
    return int(data[at]) << 8 | int(data[at + 1])


@guarded
def _has_ff(word: Any) -> Any:
    return (~word - U(0x0101010101010101)) & word & U(0x8080808080808080) != 0


@guarded
def _stir(total: Any, word: Any) -> Any:
    total = (total ^ word) * U(0x9E3779B97F4A7C15)
    return total ^ total >> U(29)


@guarded
def _checksum(data: Bytes) -> Any:
    a, b, c, d = U(len(data)), U(1), U(2), U(3)  # four sums, so that they overlap in time
    for at in range(0, len(data), 32):
        at = min(at, len(data) - 32)
        a, b = _stir(a, _load(data, at)), _stir(b, _load(data, at + 8))
        c, d = _stir(c, _load(data, at + 16)), _stir(d, _load(data, at + 24))
    return np.int64(_stir(_stir(_stir(_stir(U(0), a), b), c), d))


@guarded
def _step(symbol: int) -> int:
    """Return how many coefficients an AC symbol covers."""
    return (symbol >> 4) + 1 if symbol & 15 or symbol == 0xF0 else 64


@guarded
def _read_table(data: Bytes, at: int, state: Ints) -> int:
    """Read one Huffman table, and return where it ends."""
    if data[at] & 0xEE:
        raise ValueError
    is_ac, table = data[at] >> 4, state[(data[at] >> 3) + (data[at] & 1)]
    table[:] = 0
    table[_DEFINED_AT] = at
    code = count = 0
    for length in range(1, 17):
        code <<= 1
        table[_OFFSETS + length] = count - code
        for _ in range(data[at + length]):
            if count == 256 or code + 1 >= 1 << length:
                raise ValueError
            symbol = table[_SYMBOLS + count] = data[at + 17 + count]
            bits = length + (symbol & 15)
            if length <= _PEEK and (bits <= _SHORT or not is_ac):
                entry = bits | _step(symbol) << 8 if is_ac else length | symbol << 8
                for prefix in range(code << _PEEK - length, code + 1 << _PEEK - length):
                    table[prefix] = entry
            code, count = code + 1, count + 1
        table[_LIMITS + length] = code
    if not is_ac and (code + _DC_SIZES >= 1 << 16 or count + _DC_SIZES > 255):
        raise ValueError
    return at + 17 + count


@guarded
def _read_header(data: Bytes, state: Ints) -> int:
    """Fill `state`, and return where the entropy-coded data starts."""
    state[:] = 0
    frame, at = state[_FRAME], 2
    while data[at + 1] != 0xDA:
        marker, end = data[at + 1], at + 2 + _short(data, at + 2)
        if marker == 0xC4:
            at += 4
            while at < end:
                at = _read_table(data, at, state)
            if at != end:
                raise ValueError
        elif marker == 0xDD:
            frame[_RESTART] = _short(data, at + 4)
        elif marker in (0xC0, 0xC1):
            frame[_SOF] = at
        at = end

    sof, blocks = frame[_SOF], 0
    components = data[sof + 9]
    if not sof or components > 3 or data[at + 4] != components:
        raise ValueError
    for component in range(components):
        # A lone component is coded block by block, whatever sampling it declares.
        sampling = data[sof + 11 + 3 * component] if components > 1 else 0x11
        name, tables = data[at + 5 + 2 * component], data[at + 6 + 2 * component]
        if name != data[sof + 10 + 3 * component] or tables & 0xEE:
            raise ValueError
        frame[_MCU_WIDTH] = max(frame[_MCU_WIDTH], 8 * (sampling >> 4))
        frame[_MCU_HEIGHT] = max(frame[_MCU_HEIGHT], 8 * (sampling & 15))
        for _ in range((sampling >> 4) * (sampling & 15)):
            frame[_PLAN + 3 * blocks] = component
            frame[_PLAN + 3 * blocks + 1] = tables >> 4
            frame[_PLAN + 3 * blocks + 2] = 2 + (tables & 1)
            blocks += 1
    frame[_HEIGHT], frame[_WIDTH] = _short(data, sof + 5), _short(data, sof + 7)
    if not (0 < blocks <= 10 and frame[_HEIGHT] and frame[_WIDTH]):
        raise ValueError
    frame[_BLOCKS], frame[_COLUMNS] = blocks, -(-frame[_WIDTH] // frame[_MCU_WIDTH])
    frame[_MCUS] = frame[_COLUMNS] * -(-frame[_HEIGHT] // frame[_MCU_HEIGHT])
    return at + 2 + _short(data, at + 2)


@guarded
def _unstuff(data: Bytes, at: int, stream: Bytes) -> tuple[int, int]:
    """Copy the scan without the zero after each FF. Return its size and its restart markers."""
    size = restarts = 0
    while True:
        while at + 8 <= len(data):
            word = _load(data, at)
            if _has_ff(word):
                break
            _store(stream, size, word)
            at, size = at + 8, size + 8
        while data[at] != 0xFF:
            stream[size] = data[at]
            at, size = at + 1, size + 1
        marker = data[at + 1]
        if marker == 0xD9:
            _store(stream, size, U(0))
            return size, restarts
        if marker and marker & 0xF8 != 0xD0:
            raise ValueError
        stream[size], stream[size + 1] = 0xFF, marker
        at, size, restarts = at + 2, size + 1 + (marker > 0), restarts + (marker > 0)


@guarded
def _long_code(table: Ints, word: Any) -> int:
    """Return the length of the code that starts `word`, and above it the symbol."""
    for length in range(1, 17):
        code = int(np.int64(word >> U(64 - length)))
        if code < table[_LIMITS + length]:
            return length | int(table[_SYMBOLS + table[_OFFSETS + length] + code]) << 8
    raise ValueError


@guarded
def _read_dc(stream: Bytes, bit: int, table: Ints) -> tuple[int, int]:
    """Return the bit after a DC difference, and its value."""
    word = _peek(stream, bit)
    entry = table[word >> U(64 - _PEEK)] or _long_code(table, word)
    length, size = entry & 255, entry >> 8
    if size >= _DC_SIZES:
        raise ValueError
    value = int(np.int64(word << U(length) >> U(1) >> U(63 - size)))
    return bit + length + size, value if 2 * value >> size else value + 1 - (1 << size)


@guarded
def _skip_ac(stream: Bytes, bit: int, table: Ints) -> int:
    """Return the bit after a block's AC coefficients."""
    covered = 1
    while covered < 64:
        word = _peek(stream, bit)
        for _ in range(4):
            entry = table[word >> U(64 - _PEEK)]
            if not entry:
                entry = _long_code(table, _peek(stream, bit))
                bit, covered = bit + (entry & 255) + (entry >> 8 & 15), covered + _step(entry >> 8)
                break
            word <<= U(entry & 63)
            bit, covered = bit + (entry & 63), covered + (entry >> 8)
            if covered >= 64:
                break
    return bit


@guarded
def _restart(stream: Bytes, bit: int, state: Ints, mcu: int) -> int:
    """Pass the restart marker before an MCU, if it has one."""
    frame = state[_FRAME]
    if not frame[_RESTART] or not mcu or mcu % frame[_RESTART]:
        return bit
    at = bit + 7 >> 3
    if _short(stream, at) != 0xFFD0 + (mcu // frame[_RESTART] - 1 & 7):
        raise ValueError
    frame[_READ : _READ + 3] = 0
    return (at + 2) * 8


@guarded
def _walk(stream: Bytes, bit: int, state: Ints, first: int, stop: int) -> int:
    """Go from the end of the MCU before `first` to the end of the one before `stop`."""
    frame = state[_FRAME]
    for mcu in range(first, stop):
        bit = _restart(stream, bit, state, mcu)
        for plan in range(_PLAN, _PLAN + 3 * frame[_BLOCKS], 3):
            bit, difference = _read_dc(stream, bit, state[frame[plan + 1]])
            frame[_READ + frame[plan]] += difference
            bit = _skip_ac(stream, bit, state[frame[plan + 2]])
    return bit


@guarded
def _seek(stream: Bytes, bit: int, state: Ints, index: Words, mcu: int, target: int) -> int:
    """Like `_walk`, but from the last checkpoint on the way."""
    frame = state[_FRAME]
    spacing = _BLOCKS_PER_CHECKPOINT // frame[_BLOCKS]
    if target - target % spacing > mcu:
        mcu, bit = target - target % spacing, index[1 + target // spacing]
        for component in range(2, -1, -1):
            frame[_READ + component] = (bit & 2 * _PREDICTOR_BIAS - 1) - _PREDICTOR_BIAS
            bit >>= _PREDICTOR_BITS
    return _walk(stream, bit, state, mcu, target)


@kernel(
    reads(np.uint8, 1),
    writes(np.int32, 2),
    writes(np.uint8, 1),
    writes(np.int64, 1),
    _nrt=False,
    boundscheck=True,
)
def scan(data: Bytes, state: Ints, work: Bytes, index: Words) -> int:
    """Write a whole, undamaged file's checksum and checkpoints to `index`, and count the words."""
    size, restarts = _unstuff(data, _read_header(data, state), work)
    stream, frame = work[: size + 8], state[_FRAME]
    spacing = _BLOCKS_PER_CHECKPOINT // frame[_BLOCKS]
    if size * 8 >> _OFFSET_BITS:
        raise ValueError
    index[0], count = _checksum(data), 1
    bit = size * 0  # not a literal, which would compile the walk once more
    for mcu in range(0, frame[_MCUS] + 1, spacing):
        checkpoint = bit
        for predictor in frame[_READ : _READ + 3]:
            if abs(predictor) >= _PREDICTOR_BIAS:
                raise ValueError
            checkpoint = checkpoint << _PREDICTOR_BITS | predictor + _PREDICTOR_BIAS
        index[count], count = checkpoint, count + 1
        bit = _walk(stream, bit, state, mcu, min(mcu + spacing, frame[_MCUS]))
    expected = (frame[_MCUS] - 1) // frame[_RESTART] if frame[_RESTART] else 0
    if bit + 7 >> 3 != size or restarts != expected:
        raise ValueError
    return count


@guarded
def _put(out: Bytes, bit: int, word: Any, count: int) -> int:
    """Append the highest `count` bits of a word, 57 at most."""
    kept = U(out[bit >> 3] & 0xFF00 >> (bit & 7)) << U(56)
    _store(out, bit >> 3, kept | word >> U(bit & 7))
    return bit + count


@guarded
def _copy_bits(stream: Bytes, first: int, stop: int, out: Bytes, bit: int) -> int:
    end = bit + stop - first
    _put(out, bit, _peek(stream, first), 0 * bit)
    for at in range((bit >> 3) + 1, end + 7 >> 3, 7):
        _store(out, at, _peek(stream, first + 8 * at - bit))
    return end


@guarded
def _put_dc(out: Bytes, bit: int, table: Ints, difference: int) -> int:
    size = 0
    while abs(difference) >> size:
        size += 1
    if size >= _DC_SIZES:
        raise ValueError
    value = (table[_LIMITS + 16] + size) << size | difference - (difference < 0) & (1 << size) - 1
    return _put(out, bit, U(value) << U(48 - size), 16 + size)


@guarded
def _copy_run(
    stream: Bytes, bit: int, state: Ints, index: Words, first: int, stop: int, out: Bytes, to: int
) -> tuple[int, int]:
    """Append MCUs that have no restart among them. Return the new bits to read and to write."""
    frame = state[_FRAME]
    bit = _restart(stream, bit, state, first)
    start = bit
    for plan in range(_PLAN, _PLAN + 3 * frame[_BLOCKS], 3):
        component, table = frame[plan], state[frame[plan + 1]]
        after, difference = _read_dc(stream, bit, table)
        frame[_READ + component] += difference
        if plan == _PLAN or frame[plan - 3] != component:
            to = _copy_bits(stream, start, bit, out, to)
            to = _put_dc(out, to, table, frame[_READ + component] - frame[_WRITTEN + component])
            start = after
        bit = _skip_ac(stream, after, state[frame[plan + 2]])
    bit = _seek(stream, bit, state, index, first + 1, stop)
    for component in range(3):
        frame[_WRITTEN + component] = frame[_READ + component]
    return bit, _copy_bits(stream, start, bit, out, to)


@guarded
def _append(data: Bytes, first: int, stop: int, out: Bytes, size: int) -> int:
    for at in range(first, stop):
        out[size + at - first] = data[at]
    return size + stop - first


@guarded
def _write_dc_table(data: Bytes, at: int, out: Bytes, size: int) -> int:
    """Define a DC table again, with a 16-bit code for each size of difference after its own."""
    end = at + 17
    for length in range(1, 17):
        end += data[at + length]
    _store(out, size, U(0xFFC40000 + 2 + end - at + _DC_SIZES) << U(32))
    last = _append(data, at, end, out, size + 4)
    out[size + 4 + 16] += _DC_SIZES
    for symbol in range(_DC_SIZES):
        out[last + symbol] = symbol
    return last + _DC_SIZES


@guarded
def _write_header(data: Bytes, state: Ints, height: int, width: int, out: Bytes) -> int:
    out[0], out[1] = 0xFF, 0xD8
    at = size = 2 + height * 0
    while True:
        marker, end = data[at + 1], at + 2 + _short(data, at + 2)
        if marker == 0xDA:
            for table in range(2):
                if state[table, _DEFINED_AT]:
                    size = _write_dc_table(data, int(state[table, _DEFINED_AT]), out, size)
            return _append(data, at, end, out, size)
        # Of the optional segments, only JFIF's and Adobe's bear on pixels: they name the colours.
        if marker in (0xC0, 0xC1, 0xC4, 0xDB, 0xE0, 0xEE):
            start, size = size, _append(data, at, end, out, size)
            if at == state[_FRAME, _SOF]:
                out[start + 5], out[start + 6] = height >> 8, height & 255
                out[start + 7], out[start + 8] = width >> 8, width & 255
        at = end


@guarded
def _stuff(bits: Bytes, count: int, out: Bytes, size: int) -> int:
    """Append `count` bytes with a zero after each FF, and then the end marker."""
    for at in range(0, count, 8):
        word = _load(bits, at)
        if at + 8 <= count and not _has_ff(word):
            _store(out, size, word)
            size += 8
            continue
        for byte in bits[at : min(at + 8, count)]:
            out[size], out[size + 1] = byte, 0
            size += 1 + (byte == 0xFF)
    out[size], out[size + 1] = 0xFF, 0xD9
    return size + 2


@guarded
def _cover(first: int, stop: int, size: int, unit: int, margin: int) -> tuple[int, int]:
    """Return the MCUs that hold pixels `first` to `stop` of one axis."""
    # Subsampled colour is interpolated from its neighbours, and otherwise in very small images.
    margin = margin if unit > 8 else 0
    count = -(-size // unit)
    low = max(min((first - margin) // unit, count - 2), 0)
    return low, min(max(-(-(stop + margin) // unit), low + 2), count)


@guarded
def _cut(data: Bytes, state: Ints, work: Bytes, index: Words, wanted: Words) -> Any:
    y0, y1, x0, x1, margin = wanted
    if index[0] != _checksum(data):
        return 0, 0, 0, 0, 0
    # The stream is done with by the time that the result overwrites it.
    stream, bits = work[: len(work) // 2], work[len(work) // 2 :]
    _unstuff(data, _read_header(data, state), stream)
    frame = state[_FRAME]
    height, width, tall, wide, columns = frame[_HEIGHT : _COLUMNS + 1]
    first_row, last_row = _cover(y0, y1, height, tall, margin)
    first_column, last_column = _cover(x0, x1, width, wide, margin)

    mcu = bit = to = 0 * margin
    for row in range(first_row, last_row):
        first, stop = row * columns + first_column, row * columns + last_column
        bit, mcu = _seek(stream, bit, state, index, mcu, first), first
        while mcu < stop:
            interval = frame[_RESTART] or frame[_MCUS]
            end = min(stop, (mcu // interval + 1) * interval)
            bit, to = _copy_run(stream, bit, state, index, mcu, end, bits, to)
            mcu = end
    to = _put(bits, to, ~U(0), -to & 7)

    top, left = first_row * tall, first_column * wide
    rows, across = min(last_row * tall, height) - top, min(last_column * wide, width) - left
    size = _stuff(bits, to >> 3, stream, _write_header(data, state, rows, across, stream))
    return size, top, left, rows, across


@kernel(
    group_of(reads(np.uint8, 1)),
    group_of(reads(np.int64, 1)),
    reads(np.int64, 2),
    writes(np.int32, 2),
    writes(np.uint8, 1),
    writes(np.int64, 2),
    _nrt=False,
    boundscheck=True,
)
def cut(files: Any, indexes: Any, wanted: Words, state: Ints, work: Bytes, pieces: Words) -> None:
    """Write a JPEG for each file, one after the other, at the start of `work`.

    A row of `wanted` holds the bounds to cover (y0, y1, x0, x1), and how far subsampled colour
    reaches. A row of `pieces` gets a JPEG's size in bytes, which is 0 if the index is another
    file's, and its top, left, height and width.
    """
    at = 0
    for i in range(len(wanted)):
        room = work[at : at + _WORK_PER_BYTE * len(files[i]) + _WORK_BESIDES]
        for column, value in enumerate(_cut(files[i], state, room, indexes[i], wanted[i])):
            pieces[i, column] = value
        at += pieces[i, 0]

import io
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from node_tables import Array, Node, Table
from PIL import Image

from pixelmill.transforms.kernels import nodes

DTYPES = ["u1", "u1", "u1", "u1", "u2", "f4", "f4", "i8", "c16"]


class RandomTable(Table):
    def __init__(self, seed: int) -> None:
        super().__init__()
        self.rng = np.random.default_rng(seed)
        self.frames, self.channels = self.one_of([1, 1, 2, 3]), self.one_of([1, 2, 3, 3, 3, 4, 5])
        self.side = self.one_of([2, 5, 20, 45, 100])

    def one_of(self, options: Any) -> Any:
        return list(options)[self.below(len(options))]

    def below(self, stop: int, start: int = 0) -> int:
        return int(self.rng.integers(start, stop))

    def size(self) -> tuple[int, int]:
        return 1 + self.below(self.side), 1 + self.below(self.side)

    def values(self, shape: Any, dtype: Any) -> Array:
        low, high = self.one_of([(0, 256), (0, 256), (40, 200), (7, 9)])
        scale = 1 if dtype == np.uint8 else 201 + 3j if dtype == np.complex128 else 201
        return np.asarray(self.rng.integers(low, high, shape) * scale).astype(dtype)

    def strided(self, shape: Any, dtype: Any) -> Array:
        """Return zeros whose memory is in some order, with gaps, backwards or unaligned."""
        order = self.one_of([(0, 1, 2, 3), (0, 1, 2, 3), (0, 3, 1, 2), self.rng.permutation(4)])
        steps = [self.one_of([1, 1, 1, 1, 1, -1, 2]) for _ in order]
        whole = [shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
        memory = np.zeros(np.prod(whole) * np.dtype(dtype).itemsize + 1, np.uint8)[1:]
        array = memory.view(dtype).reshape(whole)[tuple(slice(None, None, s) for s in steps)]
        return array.transpose(np.argsort(order))

    def layout(self) -> str:
        return str(self.one_of(["HWC", "CHW", "HW"][: 3 if self.channels == 1 else 2]))

    def source(self, dtype: Any) -> Node:
        first = self.below(2)
        pixels = self.strided((first + self.frames, *self.size(), self.channels), dtype)
        pixels[:] = self.values(pixels.shape, pixels.dtype)
        if not self.below(10):
            pixels = np.broadcast_to(pixels[:, :, :1], pixels.shape)
        return self.array(pixels, self.layout(), first)

    def any_window(self, node: Node, height: int, width: int) -> Node:
        spare = node.size[0] - height, node.size[1] - width
        margin = self.one_of([0, 0, 2, self.side])
        corner = [self.below(max(by, 0) + margin + 1, min(by, 0) - margin) for by in spare]
        mode = self.one_of(["constant"] * 3 + list(nodes.MODES))
        fill = self.values(self.channels, node.pixels.dtype)
        return self.window(node, (*corner, height, width), mode, fill)

    def any_table(self, node: Node) -> Node:
        dtype = np.dtype(self.one_of(DTYPES))
        tables = self.values((2, self.one_of([1, self.channels]), 256), dtype)
        if dtype == np.uint8 and self.below(2):
            tables[:] = np.arange(256) & self.below(256) ^ self.below(256)
            tables[1, -1, self.below(256)] ^= self.below(2)
        return self.look_up(node, np.broadcast_to(tables, (2, self.channels, 256)).copy(), 1)

    def any_adjustment(self, node: Node) -> Node:
        adjustment = self.below(nodes.GREY + 1)
        amounts = {
            nodes.HUE: self.rng.uniform(-0.5, 0.5),
            nodes.POSTERIZE: self.below(9),
            nodes.SOLARIZE: self.below(515) / 2,
            nodes.SOLARIZE_ADD: self.below(129),
        }
        return self.adjust(node, adjustment, amounts.get(adjustment, self.rng.uniform(0, 2)))

    def any_patch(self, node: Node) -> Node:
        (y0, y1), (x0, x1) = (sorted(self.below(side + 1) for _ in "ab") for side in node.size)
        count, line = self.channels, self.channels * (x1 - x0)
        steps = self.one_of([(0, 0, 0), (0, 0, 1), (line, count, 1), (x1 - x0, 1, self.side**2)])
        values = self.values(3 + count * self.side**2 * 5, node.pixels.dtype)
        return self.patch(node, (y0, x0, y1 - y0, x1 - x0), values, 3, steps)

    def any_grid(self, node: Node, made: list[Node]) -> Node:
        alike = [other for other in made if other.pixels.dtype == node.pixels.dtype]
        (top, left), (bottom, right) = node.size, self.size()
        sizes = (top, right), (bottom, left), (bottom, right)
        others = [self.one_of([*alike, self.source(node.pixels.dtype)]) for _ in sizes]
        tiles = [self.any_window(other, *size) for other, size in zip(others, sizes, strict=True)]
        return self.grid(node, *tiles)

    def step(self, node: Node, made: list[Node]) -> Node:
        is_bytes, kind = node.pixels.dtype == np.uint8, self.below(16)
        if kind < 3 or max(node.size) > 2 * self.side:
            return self.any_window(node, *self.size())
        if kind < 5:
            return self.flip(node, self.below(2), self.below(2))
        if kind < 7:
            method = self.one_of(list(nodes.FILTERS)[: None if is_bytes else 2])
            return self.scale(node, *self.size(), method, self.one_of(nodes.PASS_ORDERS))
        if kind == 7:
            return self.any_patch(node)
        if kind == 8:
            return self.any_grid(node, made)
        if kind == 9:
            shifts = [self.below(side + 2, -side - 1) // self.one_of([1, 4]) for side in node.size]
            return self.shift(node, *shifts, fill=self.values(self.channels, node.pixels.dtype))
        if not is_bytes:
            return self.add(nodes.COPY, node, node.pixels)
        if kind == 10:
            return self.pick(node, self.below(3, -2), self.below(3, -2))
        if kind < 13 or self.channels not in (1, 3):
            return self.any_table(node)
        return self.any_adjustment(node)

    def fill(self) -> None:
        made = [self.source(self.one_of(DTYPES[:-1] if self.below(2) else DTYPES))]
        for _ in range(self.below(10)):
            made.append(self.step(made[-1] if self.below(6) else self.one_of(made), made))
        for node in [made[-1], *(self.one_of(made) for _ in range(self.one_of([0, 0, 1, 3])))]:
            frames = self.frames if self.below(3) else self.below(self.frames + 1)
            out = self.strided((frames, *node.pixels.shape[1:]), node.pixels.dtype)
            self.output(node, self.layout(), out if self.below(2) else None)


def noise(*shape: int) -> Array:
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def encoded(table: Table, *, cut: int | None = None, read: bool = True) -> Node:
    file = io.BytesIO()
    Image.fromarray(noise(12, 16, 3)).resize((160, 120)).save(file, "JPEG")
    pixels, data = np.asarray(Image.open(file))[None], b"12345" + file.getvalue()[:cut]
    array = np.frombuffer(data, np.uint8) if read else 0
    return table.add(nodes.DECODE, None, pixels, array, 5, len(data) - 5, nodes.JPEG, 1, 1, 0)


@pytest.mark.parametrize("first", range(0, 3000, 500))
@pytest.mark.slow
def test_random_tables_give_what_numpy_and_pillow_do(first: int) -> None:
    for seed in range(first, first + 500):
        table = RandomTable(seed)
        table.fill()
        before = [array.copy() for array in table.arrays]
        assert table.run() == -1
        assert table.is_right(), seed
        written = {id(out) for out, _ in table.outputs}
        for array, copy in zip(table.arrays, before, strict=True):
            assert id(array) in written or np.array_equal(array, copy), seed


@pytest.mark.parametrize("method", nodes.FILTERS)
@pytest.mark.parametrize(
    ("old", "new"),
    [((300, 333), (224, 224)), ((37, 50), (256, 300)), ((900, 700), (33, 40)), ((808, 8), (9, 70))],
)
def test_part_of_a_flipped_resize_is_pillows(method: str, old: Any, new: Any) -> None:
    for order in nodes.PASS_ORDERS:
        table = Table()
        node = table.scale(table.flip(table.array(noise(1, *old, 3)), 1, 1), *new, method, order)
        table.output(table.window(node, (3, 2, new[0] - 5, new[1] - 3)), "CHW")
        assert table.run() == -1
        assert table.is_right()


def test_two_views_of_a_file() -> None:
    table = Table()
    photo = encoded(table)
    boxes = (20, 35, 50, 61), (60, 70, 55, 80)
    for node in [table.scale(table.window(photo, box), 32, 32, "bicubic") for box in boxes]:
        table.output(node)
    assert table.run() == -1
    assert table.is_right()


def test_axes_before_the_layout_count_images() -> None:
    table, pixels = Table(), noise(4, 3, 5, 6, 2).transpose(1, 0, 2, 3, 4)
    table.output(table.add(nodes.ARRAY, None, pixels.reshape(12, 5, 6, 2)[3:], pixels, 0, 3))
    assert table.run() == -1
    assert table.is_right()


@pytest.mark.parametrize("trouble", ["python", "unread", "refused"])
def test_it_stops_at_what_python_must_do_and_goes_on_from_there(trouble: str) -> None:
    table = Table()
    if trouble == "python":
        below = encoded(table, read=False)
        stuck = table.add(nodes.PYTHON, below, below.pixels)
    else:
        stuck = encoded(table, cut=30, read=trouble == "refused")
    plain = table.array(stuck.pixels)
    for node in (plain, stuck, plain):
        table.output(node)
    assert table.run(3) == len(table.rows) + stuck.number
    assert [out.any() for out, _ in table.outputs] == [True, False, False]
    table.rows[stuck.number] = table.rows[plain.number]
    assert table.run(3, start=1) == -1
    assert table.is_right()


def test_no_work_is_done_on_a_row_that_waits_for_python() -> None:
    table = Table()
    image = table.array(noise(1, 4, 4, 3))
    for node in (image, table.add(nodes.PYTHON, image, image.pixels)):
        table.output(node)
    assert table.run() == 1
    assert not table.outputs[0][0].any()


def test_a_tile_that_does_not_show_is_not_asked_for() -> None:
    for by, asked in ((120, -1), (119, 1)):
        table = Table()
        shown = encoded(table)
        hidden = table.add(nodes.PYTHON, shown, shown.pixels)
        mosaic = table.shift(table.grid(hidden, hidden, shown, shown), by + 4, 0)
        table.output(table.window(mosaic, (0 if asked < 0 else -1, 0, 50, 300), "edge"))
        table.rows[mosaic.number][nodes.PARAMETERS + 10] -= 0 if asked < 0 else 5
        assert table.run() == asked
        assert table.is_right() == (asked < 0)


def test_threads_share_a_table() -> None:
    table = Table()
    ends = [table.scale(table.array(noise(1, 60 + i, 70, 3)), 50, 50, "box") for i in range(40)]
    for node in ends:
        table.output(node)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda row: table.run(40, row, row + 5), range(0, 40, 5))) == {-1}
    assert table.is_right()


def test_ten_thousand_patches() -> None:
    table, values = Table(), noise(10_003)
    node = table.array(noise(1, 9, 9, 3))
    for i in range(10_000):
        node = table.patch(node, (i % 7, i % 8, 3, 2), values, i, (0, 0, 1))
    table.output(node)
    assert table.run() == -1
    assert table.is_right()


@pytest.mark.parametrize(
    ("node", "word", "value"),
    [
        (0, nodes.HEIGHT, 9),
        (0, nodes.PARAMETERS, 0),
        (0, nodes.PARAMETERS + 2, 1),
        (1, nodes.INPUT, 1),
        (1, nodes.PARAMETERS + 1, 1),
        (1, nodes.CHANNELS, 1),
        (2, nodes.PARAMETERS + 5, 2),
        (3, nodes.ITEMSIZE, 1),
        (3, nodes.PARAMETERS + 3, 2),
        (3, nodes.KIND, nodes.COPY),
    ],
)
def test_a_node_that_does_not_match_its_arrays_raises(node: int, word: int, value: int) -> None:
    table, values = Table(), np.ones((1, 3, 256), np.float32)
    floats = table.look_up(table.array(noise(1, 8, 8, 3)), values)
    table.output(table.patch(floats, (0, 0, 2, 2), values[0, 0, :4], 0, (0, 0, 1)))
    assert table.run() == -1
    table.rows[node][word] = value
    with pytest.raises(ValueError, match=r"array|node|output"):
        table.run()


def _peak() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10


def check_memory() -> None:
    """Each way of ending, many times over, on images of 3 MB."""
    tables = [Table() for _ in range(3)]
    for table, ending in zip(tables, ("long", "refused", "huge"), strict=True):
        node = table.array(np.zeros((1, 1000, 1000, 3), np.uint8))
        for _ in range(100 if ending == "long" else 1):
            node = table.add(nodes.COLOUR, node, node.pixels, nodes.GREY)
            node = table.add(nodes.COLOUR, node, node.pixels, nodes.INVERT)
        last = encoded(table, cut=30) if ending == "refused" else node
        if ending == "huge":
            huge = np.broadcast_to(np.uint8(0), (1, 2**25, 2**25, 3))
            last = table.add(nodes.SCALE, node, huge, nodes.FILTERS["bilinear"], 1)
            last = table.add(nodes.COLOUR, last, huge, nodes.EQUALIZE)
            last = table.add(nodes.WINDOW, last, node.pixels)
        table.output(node)
        table.output(last)
    assert tables[1].run() >= 0
    before = _peak()
    assert tables[0].run() == -1
    for _ in range(50):
        assert tables[1].run() >= 0
        with pytest.raises(MemoryError):
            tables[2].run()
    assert _peak() - before < 40e6


@pytest.mark.skipif(sys.platform != "linux", reason="the unit of the peak differs")
def test_memory_is_freed_however_a_row_ends() -> None:
    code = f"import runpy; runpy.run_path({__file__!r})['check_memory']()"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])

"""Moves, clips and draws packed polygons."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixelmill.transforms.kernels.jit import FLOAT, helper, inner, kernel, overloaded, reads, writes

_COUNTS = reads(np.int64, 1)
_FLOATS = (np.float32, np.float64)
# A point this near to a line, in pixels, lies on it.
_ON_LINE = 1e-7


@kernel(_COUNTS, _COUNTS, _COUNTS, writes(np.int64, 1), nogil=False)
def pick_sizes(
    ring_sizes: NDArray[Any], firsts: NDArray[Any], counts: NDArray[Any], out: NDArray[Any]
) -> int:
    """Copy the sizes of `counts` rings from each of `firsts`, and return their sum."""
    written, total = 0, 0
    for instance in range(len(firsts)):
        for size in ring_sizes[firsts[instance] : firsts[instance] + counts[instance]]:
            out[written], written, total = size, written + 1, total + size
    return total


@overloaded(
    [(reads(dtype, 2), _COUNTS, _COUNTS, _COUNTS, writes(dtype, 2)) for dtype in _FLOATS],
    nogil=False,
)
def pick_points(
    points: NDArray[Any],
    starts: NDArray[Any],
    firsts: NDArray[Any],
    counts: NDArray[Any],
    out: NDArray[Any],
) -> None:
    """Copy the points of `counts` rings from each of `firsts`. Ring n begins at `starts[n]`."""
    written = 0
    for instance in range(len(firsts)):
        for at in range(starts[firsts[instance]], starts[firsts[instance] + counts[instance]]):
            out[written, 0], out[written, 1], written = points[at, 0], points[at, 1], written + 1


@inner
def _sort(keys: NDArray[Any], tags: NDArray[Any]) -> None:
    """Sort `keys`, and `tags` with them. A Shell sort: nearly always there are two or four."""
    gap = len(keys)
    while gap > 1:
        gap = max(gap // 3, 1)
        for first in range(gap, len(keys)):
            key, tag, at = keys[first], tags[first], first
            while at >= gap and keys[at - gap] > key:
                keys[at], tags[at] = keys[at - gap], tags[at - gap]
                at -= gap
            keys[at], tags[at] = key, tag


@helper
def _cut(
    points: NDArray[Any], after: NDArray[Any], line: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Keep what lies where a x + b y + c > 0, of rings in which `after` gives each point's next.

    Along the line, the nth exit is joined to the nth entry. So a concave ring falls into separate
    rings, with no edge across the empty space between them.
    """
    count, (a, b, c) = len(points), (line[0], line[1], line[2])
    sides, numbers = np.empty(count), np.empty(count, np.int64)
    kept = 0
    for at in range(count):
        sides[at], numbers[at] = a * points[at, 0] + b * points[at, 1] + c, kept
        kept += sides[at] > _ON_LINE
    new_points, new_after = np.empty((kept + count, 2)), np.empty(kept + count, np.int64)
    places, crossings = np.empty((2, count)), np.empty((2, count), np.int64)
    exits, entries = 0, 0
    for at in range(count):
        to = after[at]
        if sides[at] > _ON_LINE:
            new_points[numbers[at], 0], new_points[numbers[at], 1] = points[at, 0], points[at, 1]
            new_after[numbers[at]] = numbers[to]
        if (sides[at] > _ON_LINE) == (sides[to] > _ON_LINE):
            continue
        share, new = min(max(sides[at] / (sides[at] - sides[to]), 0.0), 1.0), kept + exits + entries
        x = points[at, 0] + share * (points[to, 0] - points[at, 0])
        y = points[at, 1] + share * (points[to, 1] - points[at, 1])
        new_points[new, 0], new_points[new, 1] = x, y
        if sides[at] > _ON_LINE:
            new_after[numbers[at]], places[0, exits], crossings[0, exits] = new, a * y - b * x, new
            exits += 1
        else:
            new_after[new], places[1, entries], crossings[1, entries] = (
                numbers[to],
                a * y - b * x,
                new,
            )
            entries += 1
    for kind in range(2):
        _sort(places[kind, :exits], crossings[kind, :exits])
    for pair in range(exits):
        new_after[crossings[0, pair]] = crossings[1, pair]
    return new_points[: kept + 2 * exits], new_after[: kept + 2 * exits]


@inner
def _borders(view: NDArray[Any], lines: NDArray[Any]) -> None:
    """Write the four borders of the input and of the output, as lines in the input."""
    for axis in range(2):
        for term in range(3):
            own, moved = 1.0 * (term == axis), view[3 * axis + term]
            lines[axis, term] = own
            lines[2 + axis, term] = view[10 - axis] * (term == 2) - own
            lines[4 + axis, term] = moved
            lines[6 + axis, term] = view[12 - axis] * view[6 + term] - moved


@inner
def _is_crossed(points: NDArray[Any], line: NDArray[Any]) -> bool:
    least = 0.0
    for at in range(len(points)):
        least = min(least, line[0] * points[at, 0] + line[1] * points[at, 1] + line[2])
    return least < -_ON_LINE


@inner
def _bounds(points: NDArray[Any]) -> tuple[float, float, float, float]:
    x0, y0, x1, y1 = np.inf, np.inf, -np.inf, -np.inf
    for at in range(len(points)):
        x, y = points[at, 0], points[at, 1]
        x0, y0, x1, y1 = min(x0, x), min(y0, y), max(x1, x), max(y1, y)
    return x0, y0, x1, y1


@kernel(reads(np.float32, 2), FLOAT, FLOAT, nogil=False)
def count_outside(points: NDArray[Any], height: float, width: float) -> int:
    """Return how many points lie beyond an image."""
    count = 0
    for at in range(len(points)):
        count += not (0 <= points[at, 0] <= width and 0 <= points[at, 1] <= height)
    return count


@kernel(
    reads(np.float32, 2),
    _COUNTS,
    _COUNTS,
    _COUNTS,
    reads(float, 2),
    writes(np.float32, 2),
    writes(np.int64, 1),
    writes(np.int64, 1),
    nogil=False,
)
def move_and_clip(
    points: NDArray[Any],
    ring_sizes: NDArray[Any],
    ring_counts: NDArray[Any],
    owners: NDArray[Any],
    views: NDArray[Any],
    new_points: NDArray[Any],
    new_sizes: NDArray[Any],
    new_counts: NDArray[Any],
) -> int:
    """Write what an output shows of polygons. Return how many rings, or -1 for lack of room.

    An instance takes the row of `views` that `owners` names, or the only one. That holds the
    matrix from input to output, the input's height and width, and the output's.
    """
    lines = np.empty((8, 3))
    ring, start, rings, written = 0, 0, 0, 0
    for instance in range(len(ring_counts)):
        view, first = views[owners[instance] if len(views) > 1 else 0], rings
        _borders(view, lines)
        for size in ring_sizes[ring : ring + ring_counts[instance]]:
            part, after = np.empty((size, 2)), np.empty(size, np.int64)
            for at in range(size):
                part[at, 0], part[at, 1] = points[start + at, 0], points[start + at, 1]
                after[at] = at + 1 if at + 1 < size else 0
            start += size
            x0, y0, x1, y1 = _bounds(part)
            for line in range(8):
                a, b, c = lines[line, 0], lines[line, 1], lines[line, 2]
                # Most lines miss even the ring's box.
                least = min(a * x0, a * x1) + min(b * y0, b * y1) + c
                if least < -_ON_LINE and _is_crossed(part, lines[line]):
                    part, after = _cut(part, after, lines[line])
            if written + len(part) > len(new_points) or rings + len(part) >= len(new_sizes):
                return -1
            for head in range(len(part)):
                at, before = head, written
                while after[at] >= 0:
                    x, y = part[at, 0], part[at, 1]
                    depth = max(view[6] * x + view[7] * y + view[8], 1e-12)
                    for axis in range(2):
                        moved = view[3 * axis] * x + view[3 * axis + 1] * y + view[3 * axis + 2]
                        new_points[written, axis] = min(max(moved / depth, 0.0), view[12 - axis])
                    to = after[at]
                    after[at], at, written = -1, to, written + 1
                if written > before:
                    new_sizes[rings], rings = written - before, rings + 1
        if ring_counts[instance] and rings == first:
            new_sizes[rings], rings = 0, rings + 1
        ring += ring_counts[instance]
        new_counts[instance] = rings - first
    return rings


@inner
def _first_centre(place: float, size: int) -> int:
    """Return the first pixel whose centre is at `place` or beyond it."""
    return int(np.ceil(min(max(place - 0.5, 0.0), size)))


@inner
def _set(pixels: NDArray[Any], value: int) -> None:
    for at in range(len(pixels)):
        pixels[at] = value


@helper
def _fill(points: NDArray[Any], mask: NDArray[Any]) -> None:
    count, (height, width) = len(points), mask.shape
    rows, ends = np.empty(count, np.int64), np.zeros(height + 1, np.int64)
    for at in range(count):
        rows[at] = _first_centre(points[at, 1], height)
    for at in range(count):
        for row in range(min(rows[at - 1], rows[at]), max(rows[at - 1], rows[at])):
            ends[row + 1] += 1
    for row in range(height):
        ends[row + 1] += ends[row]
    crossings, tags = np.empty(ends[height]), np.empty(count, np.int64)
    for at in range(count):
        # From its upper end, so that an edge which is gone over twice cancels itself exactly.
        upper, lower = (at, at - 1) if rows[at] < rows[at - 1] else (at - 1, at)
        x, y = np.float64(points[upper, 0]), np.float64(points[upper, 1])
        across, down = points[lower, 0] - x, points[lower, 1] - y
        for row in range(rows[upper], rows[lower]):
            crossings[ends[row]] = x + (row + 0.5 - y) * across / down
            ends[row] += 1
    start = 0
    for row in range(height):
        _sort(crossings[start : ends[row]], tags)
        for at in range(start, ends[row], 2):
            left = _first_centre(crossings[at], width)
            _set(mask[row, left : _first_centre(crossings[at + 1], width)], 1)
        start = ends[row]


@kernel(reads(np.float32, 2), _COUNTS, _COUNTS, writes(np.uint8, 3))
def draw(
    points: NDArray[Any], ring_sizes: NDArray[Any], ring_counts: NDArray[Any], masks: NDArray[Any]
) -> None:
    """Write 1 in each instance's mask where a pixel's centre lies in one of its rings, else 0."""
    ring, start = 0, 0
    for instance in range(len(ring_counts)):
        _set(masks[instance].reshape(-1), 0)
        for size in ring_sizes[ring : ring + ring_counts[instance]]:
            _fill(points[start : start + size], masks[instance])
            start += size
        ring += ring_counts[instance]


@inner
def _source(offsets: NDArray[Any], x: float, y: float) -> tuple[float, float]:
    """Return where a place in the output comes from. Beyond the image, its edge's hold."""
    height, width = offsets.shape[:2]
    across, down = min(max(x - 0.5, 0.0), width - 1.0), min(max(y - 0.5, 0.0), height - 1.0)
    left, top = int(across), int(down)
    for row, share in ((top, 1 + top - down), (min(top + 1, height - 1), down - top)):
        for column, part in ((left, 1 + left - across), (min(left + 1, width - 1), across - left)):
            x += share * part * offsets[row, column, 0]
            y += share * part * offsets[row, column, 1]
    return x, y


@inner
def _solve(
    offsets: NDArray[Any], wanted_x: float, wanted_y: float, x: float, y: float
) -> tuple[float, float, float]:
    """Go by Newton's method from (x, y) to the place with a wanted source. Return the miss too."""
    best_x, best_y, least = x, y, np.inf
    for _ in range(40):
        from_x, from_y = _source(offsets, x, y)
        miss_x, miss_y = wanted_x - from_x, wanted_y - from_y
        miss = abs(miss_x) + abs(miss_y)
        if not miss < least:  # the step went too far
            x, y = (x + best_x) / 2, (y + best_y) / 2
            continue
        best_x, best_y, least = x, y, miss
        (a, c), (b, d) = _source(offsets, x + 0.01, y), _source(offsets, x, y + 0.01)
        a, b, c, d = a - from_x, b - from_x, c - from_y, d - from_y
        if miss < 1e-4 or abs(a * d - b * c) < 1e-10:
            break
        scale = 0.01 / (a * d - b * c)
        x, y = x + scale * (d * miss_x - b * miss_y), y + scale * (a * miss_y - c * miss_x)
    return best_x, best_y, least


@inner
def _nearest(offsets: NDArray[Any], x: float, y: float, reach: float) -> tuple[float, float]:
    """Return the centre of the pixel whose source is nearest to (x, y)."""
    height, width = offsets.shape[:2]
    best_x, best_y, least = x, y, np.inf
    for row in range(_first_centre(y - reach, height), _first_centre(y + reach, height)):
        for column in range(_first_centre(x - reach, width), _first_centre(x + reach, width)):
            miss_x = column + 0.5 + offsets[row, column, 0] - x
            miss_y = row + 0.5 + offsets[row, column, 1] - y
            if miss_x * miss_x + miss_y * miss_y < least:
                best_x, best_y, least = column + 0.5, row + 0.5, miss_x * miss_x + miss_y * miss_y
    return best_x, best_y


@overloaded([(writes(float, 2), reads(dtype, 3)) for dtype in _FLOATS])
def displace(points: NDArray[Any], offsets: NDArray[Any]) -> None:
    """Move points to where they come out, given the offsets from each output to its source."""
    reach = 0.0
    for at in range(len(points)):
        x, y = points[at, 0], points[at, 1]
        from_x, from_y = _source(offsets, x, y)
        new_x, new_y, miss = _solve(offsets, x, y, 2 * x - from_x, 2 * y - from_y)
        if miss > 0.01:  # the field folds or is flat here
            if not reach:
                for offset in offsets.flat:
                    reach = max(reach, abs(offset) + 1.0)
            near_x, near_y = _nearest(offsets, x, y, reach)
            near_x, near_y, near_miss = _solve(offsets, x, y, near_x, near_y)
            if near_miss < miss:
                new_x, new_y = near_x, near_y
        points[at, 0], points[at, 1] = new_x, new_y

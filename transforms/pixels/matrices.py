"""The 3 x 3 matrices of `Warp` moves, which take (x, y, 1) in the output to the input.

`rotation`, `affine`, `tilted` and `policy_step` take per-row numbers.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from pixelmill.transforms import kernels
from pixelmill.transforms.core import rowwise
from pixelmill.transforms.core.rowwise import PerRow

Matrix = Sequence[Sequence[float]]
Point = Sequence[float]
ExpandRounding = Literal["outward", "round"]


def rotation(degrees: float, center: Point) -> Matrix:
    """Return the matrix that turns anticlockwise about `center`, which is (x, y)."""
    return _computed(kernels.matrices.rotation, (degrees, *center))


def _computed(kernel: Callable[..., None], values: Sequence[PerRow]) -> Matrix:
    given = rowwise.table(values)
    out: Any = np.empty((6, len(given)))
    kernel(given, out)
    a, b, c, d, e, f = out if len(given) > 1 else out.ravel().tolist()
    return (a, b, c), (d, e, f), (0, 0, 1)


def quarter_turns(count: int, height: int, width: int) -> tuple[Matrix, int, int]:
    """Return the matrix, height and width for `count` anticlockwise quarter turns."""
    across, down = (
        ((1, 0, 0), (0, 1, 0)),
        ((0, -1, width), (1, 0, 0)),
        ((-1, 0, width), (0, -1, height)),
        ((0, 1, 0), (-1, 0, height)),
    )[count % 4]
    matrix = across, down, (0, 0, 1)
    return (matrix, width, height) if count % 2 else (matrix, height, width)


def affine(degrees: float, translate: Point, scale: float, shear: Point, center: Point) -> Matrix:
    """Return the matrix that shears, scales and turns clockwise about `center`, then translates.

    `shear` is in degrees. It, `translate` and `center` are (x, y).
    """
    return _computed(kernels.matrices.affine, (degrees, *translate, scale, *shear, *center))


def tilted(matrix: Matrix, tilt: Point, center: Point) -> Matrix:
    """Return an affine matrix about the origin as one about `center`, with a perspective first.

    That divides a place, counted from `center`, by 1 plus its dot product with `tilt`.
    """
    across, down, flat = matrix
    depth = tuple(
        [w - tilt[0] * x - tilt[1] * y for x, y, w in zip(across, down, flat, strict=True)]
    )
    first, second = (
        tuple([entry + at * w for entry, w in zip(row, depth, strict=True)])
        for row, at in zip((across, down), center, strict=True)
    )
    return first, second, depth


def policy_step(kind: PerRow, amount: PerRow, height: PerRow, width: PerRow) -> Matrix:
    """Return the matrix of a policy's step. Shears keep the top left corner in place."""
    return _computed(kernels.matrices.policy_step, (kind, amount, height, width))


def expanded(
    matrix: Matrix, height: int, width: int, rounding: ExpandRounding
) -> tuple[Matrix, int, int]:
    """Return a rotation's matrix, height and width on a canvas grown evenly to its bounding box."""
    corners = ((0, 0), (width, 0), (0, height), (width, height))
    spans = [[a * x + b * y + c for x, y in corners] for a, b, c in matrix[:2]]
    new_width, new_height = (
        math.ceil(max(span)) - math.floor(min(span))
        if rounding == "outward"
        else max(span) - min(span)
        for span in spans
    )
    x, y = (width - new_width) / 2, (height - new_height) / 2
    shifted = [(a, b, a * x + b * y + c) for a, b, c in matrix]
    return shifted, round(new_height), round(new_width)


def spans_plane(points: Sequence[Point]) -> bool:
    """Say whether no three of four points lie on one line."""
    return all(_weights(points))


def perspective(start: Sequence[Point], end: Sequence[Point]) -> Matrix:
    """Return the matrix that moves four points from `start` to `end`. Both must span the plane."""
    source, target = _frame(start), _frame(end)
    inverse = [_cross(target[(n + 1) % 3], target[(n + 2) % 3]) for n in range(3)]
    columns = list(zip(*inverse, strict=True))
    matrix = [
        [math.fsum((a * x, b * y, c * z)) for x, y, z in columns]
        for a, b, c in zip(*source, strict=True)
    ]
    unit = matrix[2][2] or max(abs(value) for value in matrix[2])
    return [[a / unit, b / unit, c / unit] for a, b, c in matrix]


def _frame(points: Sequence[Point]) -> list[Point]:
    """Return the first three points as (x, y, 1), scaled so that they add up to the fourth."""
    return [(x * w, y * w, w) for (x, y), w in zip(points[:3], _weights(points), strict=False)]


def _weights(points: Sequence[Point]) -> list[float]:
    """Return the signed doubled areas of the four triangles that four points make."""
    a, b, c, d = points
    triangles = ((d, b, c), (a, d, c), (a, b, d), (a, b, c))
    return [(q[0] - p[0]) * (r[1] - p[1]) - (q[1] - p[1]) * (r[0] - p[0]) for p, q, r in triangles]


def _cross(a: Point, b: Point) -> Point:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]

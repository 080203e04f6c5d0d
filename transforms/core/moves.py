"""The moves that every geometric op is made of.

Offsets and flags may be arrays, with an entry for each image of a batch. So may sizes and a
matrix's entries, in an op whose `moves` is `vectorized`.
"""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from pixelmill.transforms.core.errors import ParameterError, brief
from pixelmill.transforms.core.params import Parsed, argument, convert, describe
from pixelmill.transforms.core.symbols import Symbol


def _by_name(choices: Any) -> Parsed:
    """Also take Pillow's `Resampling`. A bare number is refused: each library counts otherwise."""
    return Parsed(
        lambda value: convert(value.name if isinstance(value, IntEnum) else value, choices),
        describe(choices),
    )


_WarpFilter = Literal["nearest", "nearest-exact", "bilinear", "bicubic"]
_Filter = Literal[_WarpFilter, "lanczos", "box", "hamming"]
WarpInterpolation = Annotated[_WarpFilter, _by_name(_WarpFilter)]
Interpolation = Annotated[_Filter, _by_name(_Filter)]
PaddingMode = Literal["constant", "edge", "reflect", "symmetric"]
BorderMode = Literal[PaddingMode, "wrap"]
Arithmetic = Literal["pillow", "opencv"]
PassOrder = Literal["auto", "across"]


class Window(NamedTuple):
    """Keep a rectangle. Any part of it beyond the image is padded.

    Args:
        top: Its first row, which may be negative.
        left: Its first column, which may be negative.
        height: Its height.
        width: Its width.
        fill: The value of constant padding: one number, or one for each channel.
        padding_mode: "constant", "edge", "reflect" or "symmetric".
    """

    top: Any
    left: Any
    height: int
    width: int
    fill: float | Sequence[float] = 0
    padding_mode: PaddingMode = "constant"


class Scale(NamedTuple):
    """Resample to a new size.

    Args:
        height: The new height.
        width: The new width.
        interpolation: The filter: "nearest", "nearest-exact", "bilinear", "bicubic", "box",
            "hamming" or "lanczos".
        antialias: Whether to smooth when shrinking.
        pass_order: "auto" or "across", as in `Resize`.
        arithmetic: Whose pixels to give: "pillow" or "opencv", and for floats also "torch" or
            "scikit-image".
    """

    height: int
    width: int
    interpolation: Interpolation = "bilinear"
    antialias: bool = True
    pass_order: PassOrder = "auto"
    arithmetic: Literal[Arithmetic, "torch", "scikit-image"] = "pillow"


class Flip(NamedTuple):
    """Mirror left to right, top to bottom, or both.

    Args:
        horizontal: Whether to swap left and right.
        vertical: Whether to swap top and bottom.
    """

    horizontal: Any = False
    vertical: Any = False


class Warp(NamedTuple):
    """Resample through a matrix.

    Coordinates are continuous, with a pixel's corner at whole numbers and its centre at halves.

    Args:
        matrix: 3 x 3 numbers, which take (x, y, 1) in the output to the input.
        height: The output's height.
        width: The output's width.
        interpolation: The filter: "nearest", "nearest-exact", "bilinear" or "bicubic".
        fill: The value of a constant border: one number, or one for each channel.
        padding_mode: What is beyond the image: "constant", "edge", "reflect", "symmetric", "wrap".
        arithmetic: "pillow" cuts the border sharply and truncates. "opencv" blends it and rounds.
    """

    matrix: Any
    height: int
    width: int
    interpolation: WarpInterpolation = "nearest"
    fill: float | Sequence[float] = 0
    padding_mode: BorderMode = "constant"
    arithmetic: Arithmetic = "pillow"


class Displace(NamedTuple):
    """Take each pixel from its own place plus an offset.

    Args:
        offsets: An (H, W, 2) array of x and y, in pixels.
        interpolation: The filter: "nearest", "nearest-exact", "bilinear" or "bicubic".
        fill: The value of a constant border: one number, or one for each channel.
        padding_mode: What is beyond the image: "constant", "edge", "reflect", "symmetric", "wrap".
        arithmetic: "pillow" or "opencv", as in `Warp`. torchvision's, "torch", is OpenCV's with a
            border that fades to the fill faster.
    """

    offsets: Any
    interpolation: WarpInterpolation = "bilinear"
    fill: float | Sequence[float] = 0
    padding_mode: BorderMode = "constant"
    arithmetic: Literal[Arithmetic, "torch"] = "torch"


Move = Window | Scale | Flip | Warp | Displace


def checked(caller: str, moves: Any) -> list[Move]:
    """Return the moves of a user's op in plain form, or raise a `ParameterError` that names it."""
    listed = list(moves) if isinstance(moves, Iterable) else [moves]
    if not all(isinstance(move, Move) for move in listed):
        raise ParameterError(
            f"{caller}: moves must return a list of Window, Scale, Flip, Warp or Displace; "
            f"got {brief(moves)}"
        )
    return [move._make(map(partial(_field, caller, move), move._fields)) for move in listed]


def _field(caller: str, move: Move, name: str) -> Any:
    value, hint = getattr(move, name), type(move).__annotations__[name]
    if type(value) is Symbol and value.dtype.kind != "f":
        return value
    if hint is Any:
        if name in ("matrix", "offsets"):
            return value
        if np.ndim(value):
            return np.asarray(value, np.int64 if isinstance(move, Window) else bool)
        hint = int if isinstance(move, Window) else bool | Literal[0, 1]
    return argument(caller, f"{type(move).__name__}.{name}", value, hint)


def size_after(moves: Sequence[Move], height: int, width: int) -> tuple[int, int]:
    """Return the height and width that an image has after `moves`."""
    for move in moves:
        if not isinstance(move, Flip | Displace):
            height, width = move.height, move.width
    return height, width

"""The instructions that a program is made of. The moves of `core.moves` are instructions too.

A parameter is per-row (see `core.rowwise`), and may be a list with an item for each row. Arrays
that belong to the whole instruction have several axes, or one of the names in `_WHOLE`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from pixelmill.transforms.codecs.crop_index import CropIndex
from pixelmill.transforms.core.batch_rng import BatchRng
from pixelmill.transforms.core.moves import Arithmetic
from pixelmill.transforms.core.rng import NO_DRAWS, Rng
from pixelmill.transforms.core.rowwise import PerRow
from pixelmill.transforms.core.spec import Array, Layout
from pixelmill.transforms.core.symbols import Symbol
from pixelmill.transforms.kernels import nodes

# Gives the index and the path of the sample in a slot of a batch.
Origin = Callable[[int], tuple[int | None, str | None]]

_WHOLE = ("fill", "values")


class Pixels(NamedTuple):
    """Images that are computed: one array for all rows, or a list of them.

    The axes before `layout` count images, and a row's frames start at image `first`.
    """

    array: Any
    layout: Layout
    first: PerRow = 0


class Given(NamedTuple):
    """The HWC bytes that an exported graph will be given."""

    pixels: Symbol


class Decode(NamedTuple):
    """Decode `size` bytes at `offset` of the flat array `data`, reduced by `factor`.

    `codec(content, factor)` takes the files that the kernels refuse, and judges damage.
    """

    data: Any
    offset: PerRow
    size: PerRow
    format: PerRow
    orientation: PerRow
    factor: int
    index_key: PerRow
    crop_index: CropIndex | None
    codec: Callable[[bytes, int], Array]
    # For errors.
    path: Any
    slot: PerRow
    origin: Origin


class Region(NamedTuple):
    """A file of which only the needed part is decoded, by `read(top, bottom, left, right)`."""

    read: Callable[[int, int, int, int], Array]
    # For errors.
    path: Any
    slot: PerRow
    origin: Origin


class Table(NamedTuple):
    """Look bytes up in `tables[number]`, which is (channels, 256)."""

    tables: Array
    number: PerRow = 0


class Adjustment(IntEnum):
    """What `Colour` can do. `kernels.nodes` describes the amounts."""

    UNCHANGED = nodes.UNCHANGED
    BRIGHTNESS = nodes.BRIGHTNESS
    CONTRAST = nodes.CONTRAST
    SATURATION = nodes.SATURATION
    SHARPNESS = nodes.SHARPNESS
    HUE = nodes.HUE
    POSTERIZE = nodes.POSTERIZE
    SOLARIZE = nodes.SOLARIZE
    SOLARIZE_ADD = nodes.SOLARIZE_ADD
    INVERT = nodes.INVERT
    AUTOCONTRAST = nodes.AUTOCONTRAST
    EQUALIZE = nodes.EQUALIZE
    GREY = nodes.GREY


class Colour(NamedTuple):
    """Make an `Adjustment` to bytes, with Pillow's arithmetic. Each row may have another."""

    adjustment: PerRow
    amount: PerRow = 0


class Hsv(NamedTuple):
    """Turn the hue of RGB bytes by a share of a turn, and multiply their saturation and value."""

    turn: PerRow
    saturation: PerRow
    value: PerRow


class Filter(NamedTuple):
    """Filter bytes by the summed outer products of `down[number]`'s and `across[number]`'s rows."""

    down: Array
    across: Array
    number: PerRow = 0


class Patch(NamedTuple):
    """Overwrite a rectangle with flat `values`, from `first` on and with these steps between."""

    top: PerRow
    left: PerRow
    height: PerRow
    width: PerRow
    values: Array
    first: PerRow = 0
    step_down: PerRow = 0
    step_across: int = 0
    step_channel: int = 1


class Grid(NamedTuple):
    """Join four inputs: top left, top right, bottom left and bottom right."""


class Remix(NamedTuple):
    """Take the channels in `order`, where None is opaque alpha.

    With `grey`, these are red, green and blue, and each channel of the result is their luma.
    """

    order: tuple[int | None, ...]
    grey: Arithmetic | None = None


class EachValue(NamedTuple):
    """Change each value on its own, in a way that depends on nothing but its channel."""


class Call(NamedTuple):
    """Call Python: `function(pixels, rng, *arguments)`, which only reads (frames, H, W, C) pixels.

    `on_device(tensor, device)` does the same in torch, if the op has it. `meaning` says what the
    function does, if that can be said, for a back end that has no Python.
    """

    name: str
    function: Callable[..., Array]
    rng: Rng = NO_DRAWS
    arguments: tuple[PerRow, ...] = ()
    on_device: Callable[[Any, Any], Any] | None = None
    meaning: Remix | EachValue | None = None


class Take(NamedTuple):
    """Keep some rows of the input."""

    rows: Array


class Merge(NamedTuple):
    """Put the rows of the inputs one after the other, and then keep them in this `order`."""

    order: Array


@dataclass(slots=True, eq=False)
class Node:
    """An instruction in a program, with the nodes that it reads and what it gives.

    Rows that are false in `where` pass through unchanged.
    """

    instruction: Any
    inputs: tuple["Node", ...]
    count: int
    frames: int
    height: PerRow
    width: PerRow
    channels: int
    dtype: np.dtype[Any]
    where: PerRow = True


def for_row(instruction: Any, row: int) -> Any:
    """Return an instruction with the parameters of one row."""
    fields = zip(instruction._fields, instruction, strict=True)
    return instruction._make([v if name in _WHOLE else _of_row(v, row) for name, v in fields])


def _of_row(value: Any, row: int) -> Any:
    kind = type(value)
    if kind is np.ndarray:
        return value.item(row) if value.ndim == 1 else value
    if kind is tuple:
        return tuple([_of_row(item, row) for item in value])
    if kind is list:
        return value[row]
    return value.row(row) if kind is BatchRng else value

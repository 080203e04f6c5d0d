"""The crop round one object."""

import math
from dataclasses import KW_ONLY
from typing import Annotated, Literal

import numpy as np

from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.moves import Move, Scale, Warp, Window
from pixelmill.transforms.core.params import (
    Between,
    Fill,
    Interval,
    Positive,
    Probability,
    Size,
)
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.ops.bases import geometric
from pixelmill.transforms.ops.bases.geometric import GeometricOp, height_and_width
from pixelmill.transforms.ops.bases.operation import register

_Margin = Annotated[float, Between(0, 100)]


@register("CropToBox")
class CropToBox(GeometricOp):
    """Crop round a sample's one box, and resize to `size`. `Dataset.instances` gives such samples.

    The box stays in the middle, so what the crop takes from beyond the image is padded.

    Args:
        size: The output's height and width. One number means a square.
        margin: The share by which the box's width and height grow: 0.25 takes 1.25 times the box.
        keep_aspect: Widens or heightens the crop to the shape of `size`. False stretches it.
        scale: The range of a random factor on the crop's sides.
        shift: The crop's centre moves at random by up to this share of the box's sides.
        degrees: The crop turns at random by up to this angle, either way.
        interpolation: "nearest", "bilinear" or "bicubic".
        antialias: True cuts whole pixels and resizes them as `Resize` does. False samples the
            exact rectangle once, like `cv2.warpAffine`, on which most pose models were trained.
        fill: The value of the padding, or one for each channel.

    Example:
        people = coco.instances().map([T.Decode(), T.CropToBox((256, 192), margin=0.25)])
    """

    size: Size
    margin: _Margin = 0.0
    _: KW_ONLY
    keep_aspect: bool = True
    scale: Interval[Annotated[Positive, Between(0.01, 100)]] = (1.0, 1.0)
    shift: Probability = 0.0
    degrees: Annotated[float, Between(0, 180)] = 0.0
    interpolation: Literal["nearest", "bilinear", "bicubic"] = "bilinear"
    antialias: bool = True
    fill: Fill = 0

    @property
    def is_random(self) -> bool:
        return bool(self.scale[0] != self.scale[1] or self.shift or self.degrees)

    @property
    def may_warp(self) -> bool:  # type: ignore[override]
        return bool(self.degrees or not self.antialias)

    def output_size(self, height: int | None, width: int | None) -> geometric.Size:
        return height_and_width(self.size)

    def moves(self, height: int, width: int, rng: Rng, *, boxes: Array) -> list[Move]:  # type: ignore[override]
        rows, columns = height_and_width(self.size)
        x, y, across, down, angle = self._view(_lone_box(boxes), rng)
        if self.antialias and not self.degrees:
            window = self._window(x, y, round(across), round(down))
            return [window, Scale(rows, columns, self._filter)]
        cos, sin = math.cos(angle), math.sin(angle)
        axes = np.array([[cos, -sin], [sin, cos]]) * (across / columns, down / rows)
        origin = (x, y) - (axes * (columns / 2, rows / 2)).sum(1)
        matrix, shrinking = np.vstack([np.column_stack([axes, origin]), (0, 0, 1)]), list[Move]()
        # A warp skips pixels, so the part that it reads is first made about as small as its result.
        if self.antialias and (factor := min(across / columns, down / rows)) > 1:
            sides = (abs(axes) * (columns, rows)).sum(1) + 4 * factor
            window = self._window(x, y, *map(math.ceil, sides))
            scale = Scale(round(window.height / factor), round(window.width / factor), self._filter)
            matrix[:2, 2] -= window.left, window.top
            matrix[:2] *= [[scale.width / window.width], [scale.height / window.height]]
            shrinking = [window, scale]
        warp = Warp(matrix, rows, columns, self.interpolation, self.fill, arithmetic="opencv")
        return [*shrinking, warp]

    @property
    def _filter(self) -> Literal["nearest-exact", "bilinear", "bicubic"]:
        return "nearest-exact" if self.interpolation == "nearest" else self.interpolation

    def _view(self, box: list[float], rng: Rng) -> tuple[float, float, float, float, float]:
        """Return the crop's centre, width, height and angle."""
        x0, y0, x1, y1 = box
        x, y, across, down = (x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0
        factor, angle = self.scale[0], 0.0
        if self.is_random:
            factor = rng.uniform(self.scale[0], self.scale[1])
            x += across * rng.uniform(-self.shift, self.shift)
            y += down * rng.uniform(-self.shift, self.shift)
            angle = math.radians(rng.uniform(-self.degrees, self.degrees))
        if self.keep_aspect:
            rows, columns = height_and_width(self.size)
            across, down = max(across, down * columns / rows), max(down, across * rows / columns)
        factor *= 1 + self.margin
        return x, y, max(across * factor, 1), max(down * factor, 1), angle

    def _window(self, x: float, y: float, across: int, down: int) -> Window:
        top, left = math.floor(y - down / 2 + 0.5), math.floor(x - across / 2 + 0.5)
        return Window(top, left, down, across, self.fill)


def _lone_box(boxes: Array) -> list[float]:
    if len(boxes) != 1:
        raise SpecError(
            f"needs a sample with one box; got {len(boxes)}. data.instances() gives a sample for "
            "each. Put it before this op, with no crop between them."
        )
    box: list[float] = boxes[0].tolist()
    if not (box[0] <= box[2] and box[1] <= box[3] and max(map(abs, box)) < 2**30):
        raise SpecError(f"needs a box x0, y0, x1, y1 with x0 <= x1 and y0 <= y1; got {box}")
    return box

"""Ops that draw a few steps from the usual set of augmentations."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from pixelmill.transforms.backends.annotations.coordinates import Moved
from pixelmill.transforms.core.moves import Warp
from pixelmill.transforms.core.params import Fill
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.roles import COORDINATES
from pixelmill.transforms.core.rowwise import PerRow, any_row, look_up
from pixelmill.transforms.core.spec import Array, Spec
from pixelmill.transforms.engine import annotations
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.kernels.nodes import ROTATE
from pixelmill.transforms.ops.bases.geometric import move_batch
from pixelmill.transforms.ops.bases.image import BYTES, Photometric, each_frame
from pixelmill.transforms.ops.warp import quarter_turn
from pixelmill.transforms.pixels import matrices
from pixelmill.transforms.program.images import fill_values
from pixelmill.transforms.program.instructions import Adjustment, Call, Colour

# The kinds of step, by number. Those that are computed alike stand together.
KINDS = (
    *("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate"),
    *("Brightness", "Color", "Contrast", "Sharpness"),
    *("Posterize", "Solarize", "SolarizeAdd", "Desaturate", "GaussianBlur"),
    *("AutoContrast", "Equalize", "Invert", "Identity"),
)
FACTORS = tuple(range(5, 9))
POSTERIZE, SOLARIZE, SOLARIZE_ADD, DESATURATE, BLUR = range(9, 14)
IDENTITY = KINDS.index("Identity")

_RENAMED = {"Color": "SATURATION", "Desaturate": "SATURATION", "SolarizeAdd": "SOLARIZE_ADD"}
_ADJUSTMENTS = [int(getattr(Adjustment, _RENAMED.get(kind, kind.upper()), 0)) for kind in KINDS]


class Drawn(NamedTuple):
    """One per-row step of a policy: its number in `KINDS`, and its amount.

    If it warps, it takes the filter that `filter` numbers among the policy's `_filters`.
    """

    kind: PerRow
    amount: PerRow = 0
    filter: PerRow = 0


class Policy(Photometric):
    """An op that is a drawn list of steps. Write `_draw`."""

    fill: Fill | None

    needs_pixels: ClassVar[bool] = False
    may_warp = True
    _dtypes = BYTES
    _channels = (1, 3)
    _drawing_method = "_draw"

    def _draw(self, height: PerRow, width: PerRow, rng: Rng) -> Any:
        """Return the steps for images of this size."""
        raise NotImplementedError

    @property
    def _filters(self) -> Sequence[Any]:
        return (vars(self)["interpolation"],)

    @property
    def _arithmetic(self) -> Any:
        return "pillow"

    def output_spec(self, spec: Spec) -> Spec:
        spec = super().output_spec(spec)
        fill_values(self.fill or 0, "uint8", spec.channels)
        return spec.replace(dtype="uint8")

    def split_batch(self, batch: Batch) -> list[Batch] | None:
        # Coordinates change in form only where a warp is drawn.
        if batch.roles.named(batch.columns, *COORDINATES):
            return batch.each_row()
        return super().split_batch(batch)

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        first, *_ = [self._images(batch, name) for name in batch.subjects()]
        self._follow(self._draw(first.height, first.width, rng), batch)

    def _follow(self, steps: Iterable[Drawn], batch: Batch) -> None:
        for step in steps:
            if any_row(warps := step.kind <= ROTATE):
                self._warp(step, warps, batch)
            adjustment, blurs = look_up(_ADJUSTMENTS, step.kind), step.kind == BLUR
            for name in batch.subjects():
                if any_row(adjustment):
                    batch.images(name).add(Colour(adjustment, step.amount))
                if any_row(blurs):
                    batch.images(name).add(Call(self.name, _blur, arguments=(step.amount,)), blurs)

    def _warp(self, step: Drawn, warps: PerRow, batch: Batch) -> None:
        images, height, width = annotations.frame(batch)
        turn = (step.kind == ROTATE) is True and quarter_turn(step.amount, height, width, False)
        matrix = matrices.policy_step(step.kind, step.amount, height, width)
        for number, name in enumerate(self._filters):
            if any_row(rows := warps & (step.filter == number)):
                fill, arithmetic = self.fill or 0, self._arithmetic
                moves = [turn or Warp(matrix, height, width, name, fill, "constant", arithmetic)]
                move_batch(batch, images, Moved(self.name, moves, height, width), rows)


def _blur(pixels: Array, rng: Rng, radius: float) -> Array:
    from PIL import Image, ImageFilter

    def blurred(image: Array) -> Array:
        picture = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
        return np.array(picture.filter(ImageFilter.GaussianBlur(radius))).reshape(image.shape)

    return each_frame(pixels, blurred)

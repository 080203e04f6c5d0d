"""Augmentation policies."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal

import numpy as np

from pixelmill.transforms.backends import cpu
from pixelmill.transforms.core.batch_rng import choose, only
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.moves import WarpInterpolation
from pixelmill.transforms.core.params import MOST_STEPS, Between, Count, Fill, Positive
from pixelmill.transforms.core.rng import Rng, twin
from pixelmill.transforms.core.rowwise import (
    PerRow,
    each,
    look_up,
    nearest,
    piecewise,
    truncate,
    where,
)
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.kernels.nodes import ROTATE, SHEAR_X, SHEAR_Y, TRANSLATE_X, TRANSLATE_Y
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.ops.policy_steps import (
    FACTORS,
    IDENTITY,
    KINDS,
    POSTERIZE,
    SOLARIZE,
    Drawn,
    Policy,
)
from pixelmill.transforms.ops.subpolicies import SUBPOLICIES

Bins = Annotated[int, Between(2)]
Spans = Mapping[str, tuple[float, float] | None]

_FACTORS = ("Brightness", "Color", "Contrast", "Sharpness")


def _spans(shear: float, shift: float, turn: float, factor: float, bits: tuple[int, int]) -> Spans:
    """Return each kind of step's weakest and strongest magnitude."""
    return {
        **dict.fromkeys(("ShearX", "ShearY"), (0, shear)),
        **dict.fromkeys(("TranslateX", "TranslateY"), (0, shift)),
        "Rotate": (0, turn),
        **dict.fromkeys(_FACTORS, (0, factor)),
        "Posterize": bits,
        "Solarize": (1, 0),
        **dict.fromkeys(("AutoContrast", "Equalize")),
    }


@lru_cache(4096)
def _magnitude(first: float, last: float, level: int, bins: int) -> float:
    """Return one of `bins` even levels, in torch's float32: thresholds turn on the last bit."""
    first, last = float(np.float32(first)), float(np.float32(last))
    step = float(np.float32(last - first) / np.float32(bins - 1))
    exact = first + step * level if level < bins // 2 else last - step * (bins - 1 - level)
    return float(np.float32(exact))


class _Binned(Policy):
    """A policy whose magnitudes are even levels, as torchvision defines them."""

    interpolation: WarpInterpolation

    _space: ClassVar[Spans] = _spans(0.3, 150 / 331, 30, 0.9, (8, 4))
    # Whether translations are shares of the image's size, and not pixels.
    _relative: ClassVar[bool] = True

    @cached_property
    def _kinds(self) -> tuple[str, ...]:
        return ("Identity", *self._space)

    @cached_property
    def _numbers(self) -> list[int]:
        return [KINDS.index(kind) for kind in self._kinds]

    @cached_property
    def _ends(self) -> list[tuple[float, ...]]:
        """The weakest magnitude of each of `KINDS`, and the strongest."""
        return list(zip(*(self._space.get(kind) or (0, 0) for kind in KINDS), strict=True))

    def _any_kind(self, rng: Rng) -> PerRow:
        return look_up(self._numbers, choose(rng, self._kinds))

    def _pick(self, kind: PerRow, level: PerRow, bins: int, size: Any, rng: Rng) -> Drawn:
        """Return a step at one of `bins` levels, in a random direction if it has two."""
        first, last = look_up(self._ends[0], kind), look_up(self._ends[1], kind)
        if self._relative:
            last = last * where(
                kind == TRANSLATE_X, size[1], where(kind == TRANSLATE_Y, size[0], 1)
            )
        magnitude = each(_magnitude, first, last, level, bins)
        signed = kind < POSTERIZE
        negative = signed & (only(rng, signed).random() < 0.5)
        return self._step(kind, where(negative, -magnitude, magnitude))

    def _step(self, kind: PerRow, magnitude: PerRow) -> Drawn:
        formulas = {
            (SHEAR_X, SHEAR_Y): lambda: magnitude,
            (TRANSLATE_X, TRANSLATE_Y): lambda: truncate(magnitude),
            (ROTATE,): lambda: magnitude,
            FACTORS: lambda: 1 + magnitude,
            (POSTERIZE,): lambda: nearest(magnitude),
            (SOLARIZE,): lambda: 255 * magnitude,
        }
        return Drawn(kind, piecewise(kind, formulas))


@register("AutoAugment")
class AutoAugment(_Binned):
    """Apply one of 25 learnt pairs of steps, drawn at random.

    Args:
        policy: The dataset that they were learnt on: "imagenet", "cifar10" or "svhn".
        interpolation: The filter of turns and shears: "nearest", "bilinear" or "bicubic".
        fill: The colour beyond the image after a turn, shear or shift. By default, black.
    """

    policy: Literal["imagenet", "cifar10", "svhn"] = "imagenet"
    interpolation: WarpInterpolation = "nearest"
    fill: Fill | None = None

    def _draw(self, height: PerRow, width: PerRow, rng: Rng) -> list[Drawn]:
        number, steps = choose(rng, SUBPOLICIES[self.policy]), []
        for options in zip(*SUBPOLICIES[self.policy], strict=True):
            names, chances, levels = zip(*options, strict=True)
            kind = look_up(list(map(KINDS.index, names)), number)
            kind = where(rng.random() < look_up(chances, number), kind, IDENTITY)
            steps.append(self._pick(kind, look_up(levels, number), 10, (height, width), rng))
        return steps


@register("RandAugment")
class RandAugment(_Binned):
    """Apply random steps of one strength, such as turns, shears and changes of colour.

    This is torchvision's. For timm's, whose levels are far stronger, see `TimmRandAugment`.

    Args:
        num_ops: The number of steps.
        magnitude: Their strength, from 0 to `num_magnitude_bins - 1`.
        num_magnitude_bins: The number of levels of strength.
        interpolation: The filter of turns and shears: "nearest", "bilinear" or "bicubic".
        fill: The colour beyond the image after a turn, shear or shift. By default, black.

    Example:
        >>> T.RandAugment(num_ops=2, magnitude=9)(np.zeros((224, 224, 3), np.uint8)).shape
        (224, 224, 3)
    """

    num_ops: Annotated[int, Between(0, MOST_STEPS)] = 2
    magnitude: Count = 9
    num_magnitude_bins: Bins = 31
    interpolation: WarpInterpolation = "nearest"
    fill: Fill | None = None

    def validate(self) -> None:
        if self.magnitude >= self.num_magnitude_bins:
            self._refuse("magnitude", f"below num_magnitude_bins, {self.num_magnitude_bins}")

    def _draw(self, height: PerRow, width: PerRow, rng: Rng) -> list[Drawn]:
        level, bins, size = self.magnitude, self.num_magnitude_bins, (height, width)
        return [
            self._pick(self._any_kind(rng), level, bins, size, rng) for _ in range(self.num_ops)
        ]


@register("TrivialAugmentWide")
class TrivialAugmentWide(_Binned):
    """Apply one random step, at a random strength from a wide range.

    Args:
        num_magnitude_bins: The number of levels of strength.
        interpolation: The filter of turns and shears: "nearest", "bilinear" or "bicubic".
        fill: The colour beyond the image after a turn, shear or shift. By default, black.
    """

    num_magnitude_bins: Bins = 31
    interpolation: WarpInterpolation = "nearest"
    fill: Fill | None = None

    _space = _spans(0.99, 32, 135, 0.99, (8, 2))
    _relative = False

    def _draw(self, height: PerRow, width: PerRow, rng: Rng) -> list[Drawn]:
        bins = self.num_magnitude_bins
        return [self._pick(self._any_kind(rng), rng.integers(bins), bins, (height, width), rng)]


@register("AugMix")
class AugMix(_Binned):
    """Blend the image with several randomly augmented copies of it.

    Args:
        severity: The strongest level of a step, from 1 to 10.
        mixture_width: The number of copies.
        chain_depth: The number of steps on each copy. -1 draws from one to three.
        alpha: The weights of the blend are drawn from Dirichlet(alpha).
        all_ops: False leaves out brightness, colour, contrast and sharpness.
        interpolation: The filter of turns and shears: "nearest", "bilinear" or "bicubic".
        fill: The colour beyond the image after a turn, shear or shift. By default, black.
    """

    severity: Annotated[int, Between(1, 10)] = 3
    mixture_width: Annotated[int, Between(1, MOST_STEPS)] = 3
    chain_depth: Annotated[int, Between(-1, MOST_STEPS)] = -1
    alpha: Positive = 1.0
    all_ops: bool = True
    interpolation: WarpInterpolation = "bilinear"
    fill: Fill | None = None

    needs_pixels = True
    _space = _spans(0.3, 1 / 3, 30, 0.9, (4, 0))

    def _draw(self, height: int, width: int, rng: Rng) -> tuple[float, list[tuple[float, Any]]]:
        """Return the image's own weight, and each copy's weight and steps."""

        def chain() -> list[Drawn]:
            depth = self.chain_depth if self.chain_depth > 0 else rng.integers(1, 4)
            picks = [(self._any_kind(rng), rng.integers(self.severity)) for _ in range(depth)]
            return [self._pick(kind, level, 10, (height, width), rng) for kind, level in picks]

        own, rest = rng.dirichlet([self.alpha] * 2)
        return own, [(rest * w, chain()) for w in rng.dirichlet([self.alpha] * self.mixture_width)]

    @cached_property
    def _kinds(self) -> tuple[str, ...]:
        return tuple(kind for kind in self._space if self.all_ops or kind not in _FACTORS)

    @property
    def _arithmetic(self) -> str:
        # torchvision warps tensors here, and not Pillow images, so borders blend with the fill.
        return "opencv" if self.fill is None else "torch"

    def _step(self, kind: int, magnitude: float) -> Drawn:
        step = super()._step(kind, magnitude)
        # Tensors are compared with a threshold in float32, which may make it a whole number.
        return step._replace(amount=float(np.float32(step.amount))) if kind == SOLARIZE else step

    def _infer_columns(self, schema: Schema) -> Schema:
        schema.refuse_annotations("blends copies that have moved apart")
        return super()._infer_columns(schema)

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        for name in batch.subjects():
            images = self._images(batch, name)
            own, copies = self._draw(images.height, images.width, twin(rng))
            mixed = cpu.pixels_of(images) * np.float32(own)
            for weight, steps in copies:
                copy = Batch({"image": images.fork()})
                self._follow(steps, copy)
                mixed += cpu.pixels_of(copy.images("image")) * np.float32(weight)
            cpu.replace_pixels(images, mixed.astype(np.uint8))

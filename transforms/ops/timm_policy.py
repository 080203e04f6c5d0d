"""timm's RandAugment."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, Literal, NamedTuple

import numpy as np

from pixelmill.transforms.core.batch_rng import choose, only
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.moves import WarpInterpolation
from pixelmill.transforms.core.params import MOST_STEPS, Fill
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.rowwise import (
    PerRow,
    any_row,
    look_up,
    maximum,
    minimum,
    piecewise,
    truncate,
    where,
)
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.kernels.nodes import ROTATE, SHEAR_X, SHEAR_Y, TRANSLATE_X, TRANSLATE_Y
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.ops.policy_steps import (
    BLUR,
    DESATURATE,
    FACTORS,
    IDENTITY,
    KINDS,
    POSTERIZE,
    SOLARIZE,
    SOLARIZE_ADD,
    Drawn,
    Policy,
)

_FACTORS = ("Color", "Contrast", "Brightness", "Sharpness")
_PLAIN = ("AutoContrast", "Equalize", "Invert")
_WARPS = ("Rotate", "ShearX", "ShearY", "TranslateX", "TranslateY")
_THREE = ("Solarize", "Desaturate", "GaussianBlur")
_TURNS = {"Rotate": 3, "ShearX": 2, "ShearY": 2}
_USUAL = (*_PLAIN, *_WARPS, *_FACTORS, "Posterize", "Solarize", "SolarizeAdd")

# The sets of steps that the section "t" names, with their weights.
STEP_SETS: dict[str, dict[str, float]] = {
    "": dict.fromkeys(_USUAL, 1),
    "3a": dict.fromkeys(_THREE, 1),
    "3aw": {
        **dict.fromkeys(_THREE, 6),
        **_TURNS,
        **dict.fromkeys((*_PLAIN, *_FACTORS, "Posterize"), 1),
    },
    "weights": {
        **dict.fromkeys(_USUAL, 0.05),
        **dict.fromkeys(("Color", "Sharpness", "AutoContrast"), 0.25),
        **dict.fromkeys(("TranslateX", "TranslateY"), 1),
        **_TURNS,
    },
}
_SECTION = re.compile(r"(mmax|inc|m|n)(\d+)|(mstd|p)(\d+\.?\d*)|(t)(3a|3aw|weights)")


class _Settings(NamedTuple):
    m: float = 10
    mstd: float = 0
    mmax: float = 10
    n: float = 2
    p: float = 0.5
    inc: float = 0
    t: str = ""


@register("TimmRandAugment")
class TimmRandAugment(Policy):
    """timm's RandAugment, from its config string, such as "rand-m9-mstd0.5-inc1".

    Args:
        config: "rand", and sections joined by "-": `m` (the magnitude, of 10), `mstd` (its
            deviation; above 100, uniform from 0), `mmax` (its limit), `n` (the number of steps),
            `p` (each step's chance), `inc1` (every step grows stronger with the magnitude), and
            `t3a`, `t3aw` or `tweights` (other sets of steps).
        interpolation: The filter of turns and shears. "random" draws "bilinear" or "bicubic".
        fill: The colour beyond the image. timm's training script uses the dataset's mean colour.
    """

    config: str = "rand-m9-mstd0.5-inc1"
    _: KW_ONLY
    interpolation: WarpInterpolation | Literal["random"] = "random"
    fill: Fill | None = 128

    def validate(self) -> None:
        settings = self._settings
        if settings.p > 1:
            self._refuse("config", "a string whose p is at most 1")
        if settings.n > (most := len(STEP_SETS[settings.t]) if self._weighted else MOST_STEPS):
            self._refuse("config", f"a string whose n is at most {most}")

    @cached_property
    def _settings(self) -> _Settings:
        head, *sections = self.config.strip().lower().split("-")
        matches = [_SECTION.fullmatch(section) for section in sections]
        found = {m[m.lastindex - 1]: m[m.lastindex] for m in matches if m and m.lastindex}
        if head != "rand" or len(found) < len(sections):
            self._refuse(
                "config",
                "'rand' and sections parted by '-', as in 'rand-m9-mstd0.5-inc1', each at most "
                "once: m, mmax, n or inc with a whole number, mstd or p with a number, and t3a, "
                "t3aw or tweights",
            )
        numbers: dict[str, Any] = {key: float(text) for key, text in found.items() if key != "t"}
        return _Settings(**numbers, t=found.get("t", ""))

    @property
    def _weighted(self) -> bool:
        """Whether the steps have weights, in which case none is drawn twice."""
        return self._settings.t in ("3aw", "weights")

    @property
    def _filters(self) -> Sequence[Any]:
        return warp_filters(self.interpolation)

    def split_batch(self, batch: Batch) -> list[Batch] | None:
        return batch.each_row() if self._weighted else super().split_batch(batch)

    def _draw(self, height: PerRow, width: PerRow, rng: Rng) -> list[Drawn]:
        settings, steps = self._settings, []
        weights = dict(STEP_SETS[settings.t])
        for _ in range(int(settings.n)):
            names = list(weights)
            number = choose(rng, names, list(weights.values()) if self._weighted else None)
            if self._weighted:
                del weights[names[number]]
            if not any_row(runs := rng.random() < settings.p):
                continue
            kind = where(runs, look_up(list(map(KINDS.index, names)), number), IDENTITY)
            own = only(rng, runs)
            sign = where(own.random() < 0.5, 1, -1)
            level, rising = drawn_level(*settings[:3], own), bool(settings.inc or settings.t)
            amount = step_amount(kind, level, sign, rising, 0.45, (height, width))
            drawn = self.interpolation == "random"
            steps.append(
                Drawn(kind, amount, drawn and choose(only(rng, kind <= ROTATE), self._filters))
            )
        return steps


def warp_filters(interpolation: str) -> tuple[str, ...]:
    """Return the filters among which a warp's is drawn."""
    return ("bilinear", "bicubic") if interpolation == "random" else (interpolation,)


def drawn_level(mean: PerRow, deviation: float, limit: float, rng: Rng) -> PerRow:
    """Draw a magnitude as timm does, and return it as a level that is 1 at the magnitude 10."""
    if deviation > 100:
        mean = rng.uniform(0, mean)
    elif deviation:  # a batch's rows draw about one mean, and a trace shows the magnitude
        mean = mean + rng.normal(0, deviation) if np.ndim(mean) else rng.normal(mean, deviation)
    return maximum(0, minimum(mean, limit or 10)) / 10


def step_amount(
    kind: PerRow, level: PerRow, sign: PerRow, rising: PerRow, share: float, size: Sequence[PerRow]
) -> PerRow:
    """Return a step's argument at a level. A full shift is `share` of the height or the width."""
    signed = sign * level

    def steps(count: int, most: int) -> PerRow:
        whole = truncate(level * count)
        return where(rising, maximum(count - whole, 0), minimum(whole, most))

    formulas = {
        (SHEAR_X, SHEAR_Y): lambda: signed * 0.3,
        (TRANSLATE_X,): lambda: -signed * share * size[1],
        (TRANSLATE_Y,): lambda: -signed * share * size[0],
        (ROTATE,): lambda: signed * 30,
        FACTORS: lambda: where(rising, maximum(0.1, 1 + signed * 0.9), level * 1.8 + 0.1),
        (POSTERIZE,): lambda: steps(4, 8),
        (SOLARIZE,): lambda: steps(256, 256),
        (SOLARIZE_ADD,): lambda: minimum(truncate(level * 110), 128),
        (DESATURATE,): lambda: 0.5 - 0.5 * minimum(level, 1),
        (BLUR,): lambda: 0.1 + 1.9 * minimum(level, 1),
    }
    return piecewise(kind, formulas)

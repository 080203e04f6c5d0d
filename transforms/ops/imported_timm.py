"""timm's AutoAugment, AugMix and Mixup, with the settings that the importer finds in them."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Literal

import numpy as np

from pixelmill.transforms.backends import cpu
from pixelmill.transforms.core.batch_rng import choose
from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.moves import WarpInterpolation
from pixelmill.transforms.core.params import (
    MOST_STEPS,
    Between,
    Fill,
    Interval,
    NonNegative,
    Positive,
    Probability,
    Rule,
    Some,
)
from pixelmill.transforms.core.rng import Rng, twin
from pixelmill.transforms.core.rowwise import PerRow, look_up, minimum, where
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Array, Spec
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.ops.mixing import Mix, Mixing, mix_rows, rows_to_write
from pixelmill.transforms.ops.policy_steps import IDENTITY, KINDS, Drawn, Policy
from pixelmill.transforms.ops.timm_policy import drawn_level, step_amount, warp_filters
from pixelmill.transforms.program.images import Images

# The steps that have a second form, "Increasing", which grows stronger with the magnitude.
RISING = ("Brightness", "Color", "Contrast", "Posterize", "Sharpness", "Solarize")
# For each of timm's names, its kind and the ending that says how it differs from that.
_STEPS = {
    kind + ending: (KINDS.index(kind), ending)
    for ending, kinds in {
        "": KINDS,
        "Increasing": RISING,
        "Rel": ("TranslateX", "TranslateY"),
        "Original": ("Posterize",),
        "Rand": ("GaussianBlur",),
    }.items()
    for kind in kinds
}
_NAME = Rule(lambda name: name in _STEPS, "that names one of timm's steps, such as 'Rotate'")
# A step's name, probability and magnitude.
Step = tuple[Annotated[str, _NAME], Probability, NonNegative]
_NO_STEP = ("Identity", 0.0, 0.0)


@dataclass(frozen=True)
class _TimmPolicy(Policy):
    """The fields are timm's `hparams`. A `magnitude_std` above 100 draws uniformly from 0."""

    _: KW_ONLY
    magnitude_std: NonNegative = 0.0
    magnitude_max: Positive = 10.0
    translate_pct: NonNegative = 0.45
    translate_const: NonNegative = 250.0
    interpolation: WarpInterpolation | Literal["random"] = "random"
    fill: Fill | None = 128

    @property
    def _filters(self) -> Sequence[Any]:
        return warp_filters(self.interpolation)

    def _step(
        self, options: Sequence[Step], number: PerRow, size: Sequence[PerRow], rng: Rng
    ) -> Drawn:
        """Draw the option of this number. Every kind of step takes the same draws."""
        names, chances, magnitudes = zip(*options, strict=True)
        kinds, endings = zip(*map(_STEPS.__getitem__, names), strict=True)
        ending = look_up(endings, number)
        kind = where(rng.random() < look_up(chances, number), look_up(kinds, number), IDENTITY)
        limits = self.magnitude_std, self.magnitude_max
        level = drawn_level(look_up(magnitudes, number), *limits, rng)
        sign, chance = where(rng.random() < 0.5, 1, -1), rng.random()
        reach = [where(ending == "Rel", self.translate_pct * n, self.translate_const) for n in size]
        amount = step_amount(kind, level, sign, ending == "Increasing", 1, reach)
        amount = where(ending == "Original", minimum(amount + 4, 8), amount)
        amount = where(ending == "Rand", 0.1 + (2 * minimum(level, 1) - 0.1) * chance, amount)
        return Drawn(kind, amount, choose(rng, self._filters))


@register("TimmAutoAugment")
class TimmAutoAugment(_TimmPolicy):
    """Apply one list from `policy`, whose steps are timm's: (name, probability, magnitude)."""

    policy: Some[Annotated[Some[Step], Rule(lambda s: len(s) <= MOST_STEPS, "and not very many")]]

    def _draw(self, height: PerRow, width: PerRow, rng: Rng) -> list[Drawn]:
        number, depth = rng.integers(len(self.policy)), max(map(len, self.policy))
        even = ([*steps, *[_NO_STEP] * (depth - len(steps))] for steps in self.policy)
        columns = zip(*even, strict=True)
        return [self._step(options, number, (height, width), rng) for options in columns]


@register("TimmAugMix")
class TimmAugMix(_TimmPolicy):
    """Blend the image with `width` copies, each after `depth` random `steps`, as timm does.

    A `depth` below 1 draws from one to three. With `blended`, copies are blended in one by one.
    """

    steps: Some[Step]
    alpha: Positive = 1.0
    width: Annotated[int, Between(1, MOST_STEPS)] = 3
    depth: Annotated[int, Between(-1, MOST_STEPS)] = -1
    blended: bool = False

    needs_pixels = True

    def _draw(self, height: int, width: int, rng: Rng) -> tuple[Array, float, list[list[Drawn]]]:
        """Return the copies' weights, their share of the result, and each one's steps."""

        def chain() -> list[Drawn]:
            depth = self.depth if self.depth > 0 else rng.integers(1, 4)
            numbers = [rng.integers(len(self.steps)) for _ in range(depth)]
            return [self._step(self.steps, number, (height, width), rng) for number in numbers]

        weights = np.array(rng.dirichlet([self.alpha] * self.width), np.float32)
        return weights, rng.beta(self.alpha, self.alpha), [chain() for _ in weights]

    def _infer_columns(self, schema: Schema) -> Schema:
        schema.refuse_annotations("blends copies that have moved apart")
        return super()._infer_columns(schema)

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        for name in batch.subjects():
            images = self._images(batch, name)
            weights, share, chains = self._draw(images.height, images.width, twin(rng))
            pixels, copies = cpu.pixels_of(images), []
            for steps in chains:
                self._follow(steps, copy := Batch({"image": images.fork()}))
                copies.append(cpu.pixels_of(copy.images("image")))
            mix = _one_by_one if self.blended else _all_at_once
            cpu.replace_pixels(images, mix(pixels, copies, weights, np.float32(share)))


def _blended(image: Array, other: Array, share: Any) -> Array:
    """Return what Pillow's `blend` gives, which rounds down."""
    result: Array = image + share * (other.astype(np.float32) - image)
    return result.clip(0, 255).astype(np.uint8)


def _all_at_once(image: Array, copies: list[Array], weights: Array, share: Any) -> Array:
    mixed: Any = sum(weight * copy for weight, copy in zip(weights, copies, strict=True))
    return _blended(image, mixed.clip(0, 255).astype(np.uint8), share)


def _one_by_one(image: Array, copies: list[Array], weights: Array, share: Any) -> Array:
    # Each blend thins those before it, so an earlier copy starts with more than its weight.
    shares, left = [], np.float32(1)
    for weight in weights[::-1] * share:
        shares.append(weight / left if left else left)
        left = left * (1 - shares[-1])
    for copy, own in zip(copies, reversed(shares), strict=True):
        image = _blended(image, copy, own)
    return image


@register("TimmMixup")
class TimmMixup(Mixing):
    """MixUp or CutMix with smoothed labels, as timm's `Mixup` does, with its arguments.

    `alpha` is its `mixup_alpha`, and `p` its `prob`. A bare array is taken to be CHW.
    """

    _: KW_ONLY
    alpha: NonNegative = 1.0
    pairing: Literal["reverse"] = "reverse"
    cutmix_alpha: NonNegative = 0.0
    cutmix_minmax: Interval[Probability] | None = None
    p: Probability = 1.0
    switch_prob: Probability = 0.5
    mode: Literal["batch", "pair", "elem"] = "batch"
    correct_lam: bool = True
    label_smoothing: Probability = 0.1
    multi_label: bool = False
    is_hwc: bool = False

    def validate(self) -> None:
        if self.p and not (self.alpha or self.cutmix_alpha):
            self._refuse("alpha", "above 0, unless cutmix_alpha is")

    @property
    def _works_on_tensors(self) -> bool:  # type: ignore[override]
        return self.mode == "batch"

    def _label_spec(self, spec: Spec) -> Spec:
        if self.multi_label and spec.shape == ():
            raise SpecError("with multi_label, a label must have a 0 or 1 for each class")
        return super()._label_spec(spec)

    def _shares(self, batch: Batch) -> Array:
        shares = super()._shares(batch)
        floor = self.label_smoothing / (2 if self.multi_label else shares.shape[1])
        return shares * np.float32(1 - self.label_smoothing) + np.float32(floor)

    def _draw(self, height: int, width: int, rng: Rng) -> Mix:
        if rng.random() >= self.p:
            return Mix(1.0, (0, 0, 0, 0))
        if not self.cutmix_alpha or (self.alpha and rng.random() >= self.switch_prob):
            return Mix(rng.beta(self.alpha, self.alpha))
        share = rng.beta(self.cutmix_alpha, self.cutmix_alpha)
        (top, bottom), (left, right) = (self._span(side, share, rng) for side in (height, width))
        if self.correct_lam or self.cutmix_minmax:
            share = 1 - (bottom - top) * (right - left) / (height * width)
        return Mix(share, (top, bottom, left, right))

    def _span(self, side: int, share: float, rng: Rng) -> tuple[int, int]:
        """Draw where the box starts and ends along one side."""
        if self.cutmix_minmax:
            least, most = (int(side * limit) for limit in self.cutmix_minmax)
            length = rng.integers(least, max(most, least + 1))
            start = rng.integers(side - length + 1)
            return start, start + length
        length = int(side * math.sqrt(1 - share))
        start = rng.integers(side) - length // 2
        return max(start, 0), min(start + length, side)

    def _apply(self, columns: list[Images], shares: Array, rng: Rng) -> None:
        if self.mode == "batch":
            return super()._apply(columns, shares, rng)
        mixes = []
        for _ in range(len(shares) // 2):
            mix = self._draw_for(columns, rng)
            mixes.append((mix, mix if self.mode == "pair" else self._draw_for(columns, rng)))
        for images in columns:
            with rows_to_write(images) as rows:
                _mix_pairs(rows, mixes)
        return _mix_pairs(shares, [(Mix(one.share), Mix(other.share)) for one, other in mixes])


def _mix_pairs(rows: Array, mixes: Sequence[tuple[Mix, Mix]]) -> None:
    """Mix each row with the one as far from the other end, in place. Each has its own mix."""
    for first, (one, other) in enumerate(mixes):
        pair = rows[first :: len(rows) - 1 - 2 * first][:2]
        copy = pair if one == other else pair.copy()
        mix_rows(pair, one, reverse=True)
        if copy is not pair:
            mix_rows(copy, other, reverse=True)
            pair[1] = copy[1]

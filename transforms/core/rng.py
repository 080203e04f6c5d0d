"""Keyed randomness: every draw is a SplitMix64 hash of a key and a counter.

A key is one integer, or a uint64 array with one for each sample of a batch.
"""

import copy
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pixelmill.transforms import kernels
from pixelmill.transforms.core import portable

Key = Any
Shape = int | Sequence[int] | None

_MASK = 2**64 - 1
_GAMMA = 0x9E3779B97F4A7C15
_UNIT = 2.0**-53
_PIECE = 1 << 16
_FEW = 16


def derive(key: Key, number: Any) -> Key:
    """Return output `number` of the stream that `key` starts. Either may be an array."""
    if type(key) is int and type(number) is int:
        return kernels.draws.output(key & _MASK, number & _MASK)
    if type(key) is np.ndarray and type(number) is int and key.ndim == 1 and -9 < number < 2**62:
        keys = np.empty(len(key), np.uint64)
        kernels.draws.derive(np.ascontiguousarray(key), number, keys)
        return keys
    if type(number) is not int:
        if type(key) is int and number.ndim == 1 and number.dtype == np.int64:
            keys = np.empty(len(number), np.uint64)
            kernels.draws.outputs(key & _MASK, np.ascontiguousarray(number), keys)
            return keys
        number = number.astype(np.uint64)
    z = (key + ((number + 1) * _GAMMA & _MASK)) & _MASK
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & _MASK
    z = (z ^ z >> 27) * 0x94D049BB133111EB & _MASK
    return z ^ z >> 31


def unit(bits: Any) -> Any:
    """Return 64 random bits, or an array of them, as numbers in [0, 1)."""
    return (bits >> 11) * _UNIT


def key_of(*numbers: int) -> int:
    """Hash several numbers, such as seeds and an epoch, into one key."""
    key = 0
    for number in numbers:
        key = derive(key, number)
    return key


class Rng:
    """The draws of one op on one sample. Its methods mirror `numpy.random.Generator`'s.

    Given an array of keys, `random`, `uniform` and `integers` draw once for each key.

    Args:
        key: A whole number that decides every draw.
    """

    __slots__ = ("_drawn", "_key")

    def __init__(self, key: Key) -> None:
        self._key = key
        self._drawn = 0

    def __copy__(self) -> Self:
        twin = type(self)(self._key)
        twin._drawn = self._drawn
        return twin

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        self._key, self._drawn = state[1]["_key"], state[1]["_drawn"]

    def bits(self, size: Shape = None) -> Any:
        """Draw 64 random bits, which can serve as a key.

        Args:
            size: The shape of an array to draw. By default, one number.
        """
        first = self._drawn
        if size is None:
            self._drawn = first + 1
            return derive(self._key, first)
        self._drawn = first + int(np.prod(size))
        return derive(self._key, np.arange(first, self._drawn)).reshape(size)

    def random(self, size: Shape = None) -> Any:
        """Draw from [0, 1).

        Args:
            size: The shape of an array to draw. By default, one number.
        """
        return unit(self.bits(size))

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Shape = None) -> Any:
        """Draw from [low, high).

        Args:
            low: The least value.
            high: The value that draws stay below.
            size: The shape of an array to draw. By default, one number.
        """
        span = high - low
        if type(span) is np.ndarray and size is None and type(self._key) is not np.ndarray:
            size = span.shape
        return low + span * self.random(size)

    def integers(self, low: int, high: int | None = None, size: Shape = None) -> Any:
        """Draw a whole number from [low, high), or from [0, low).

        Args:
            low: The least value or, without `high`, the value that draws stay below.
            high: The value that draws stay below.
            size: The shape of an array to draw. By default, one number.
        """
        if high is None:
            low, high = 0, low
        if high <= low:
            raise ValueError(f"there is no whole number in [{low}, {high})")
        offset = self.random(size) * (high - low)
        return low + (offset.astype(np.int64) if type(offset) is np.ndarray else int(offset))

    def choice(self, options: Any, *, p: Sequence[float] | None = None) -> Any:
        """Draw one of `options`, or a number below it, with chances in proportion to `p`.

        Args:
            options: A list, or a whole number.
            p: A weight for each option. By default, all are as likely.
        """
        options = range(options) if isinstance(options, int | np.integer) else options
        if p is None:
            return options[self.integers(len(options))]
        if len(p) != len(options):
            raise ValueError(f"choice: there are {len(options)} options, but {len(p)} chances")
        edges = np.cumsum(p)
        return options[int(np.searchsorted(edges, self.random() * edges[-1], side="right"))]

    def permutation(self, count: int) -> NDArray[np.int64]:
        """Draw an order of the numbers below `count`.

        Args:
            count: How many numbers there are.
        """
        shift = operator.index(count).bit_length()
        if count <= _FEW:  # the same order, without the cost of making arrays
            return np.array(sorted(range(count), key=lambda _: self.bits() >> shift), np.int64)
        # Each number rides in the low bits of its hash: sorting values is far faster than argsort.
        low = np.uint64((1 << shift) - 1)
        tagged = np.arange(count, dtype=np.uint64)
        for start in range(0, count, _PIECE):  # so that hashing needs little memory of its own
            piece = tagged[start : start + _PIECE]
            piece |= self.bits(len(piece)) & ~low
        tagged.sort()
        tagged &= low
        return tagged.view(np.int64)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Shape = None) -> Any:
        """Draw from a normal distribution.

        Args:
            loc: The mean.
            scale: The standard deviation.
            size: The shape of an array to draw. By default, one number.
        """
        if size is None and type(loc + scale) is np.ndarray:
            size = (loc + scale).shape
        if size is not None:
            return loc + scale * self.standard_normal(size).astype(np.float64)
        square = 0.0
        while not 0 < square < 1:  # Marsaglia's polar method
            x, y = self.uniform(-1, 1), self.uniform(-1, 1)
            square = x * x + y * y
        return loc + scale * x * math.sqrt(-2 * portable.log(square) / square)

    def standard_normal(self, size: int | Sequence[int]) -> NDArray[np.float32]:
        """Draw a float32 array from the normal distribution of mean 0 and deviation 1.

        Args:
            size: The array's shape.
        """
        count = math.prod(size) if isinstance(size, Sequence) else size
        values = np.empty(count + count % 2, np.float32)
        kernels.noise.normals(np.array([self.bits()], np.uint64), np.array([len(values)]), values)
        return values[:count].reshape(size)

    def dirichlet(self, alpha: Sequence[float]) -> list[float]:
        """Draw shares that sum to one.

        Args:
            alpha: The concentration of each share, above 0.
        """
        if min(alpha) <= 0:
            raise ValueError(f"the parameters of the distribution must be above 0; got {alpha}")
        logs = [self._log_gamma(shape) for shape in alpha]
        weights = [portable.exp(max(value - max(logs), -800)) for value in logs]
        return [weight / math.fsum(weights) for weight in weights]

    def beta(self, a: float, b: float) -> float:
        """Draw from a beta distribution.

        Args:
            a: The first shape parameter. The mean is `a / (a + b)`.
            b: The second shape parameter.
        """
        return self.dirichlet([a, b])[0]

    def _log_gamma(self, shape: float) -> float:
        # Marsaglia and Tsang's method, kept in logarithms since small shapes underflow.
        if shape < 1:
            return self._log_gamma(shape + 1) + float(portable.log(1 - self.random())) / shape
        d = shape - 1 / 3
        while True:
            x = self.normal()
            root = 1 + x / math.sqrt(9 * d)
            v = root * root * root
            if v > 0 and portable.log(1 - self.random()) < x * x / 2 + d * (
                1 - v + portable.log(v)
            ):
                return float(portable.log(d * v))


class NoDraws(Rng):
    """What an op that is not random gets in place of an `Rng`."""

    def bits(self, size: Shape = None) -> Any:
        raise RuntimeError("an op drew a random number, but its `is_random` is False")


NO_DRAWS = NoDraws(0)


def twin(rng: Rng) -> Rng:
    """Return a generator that makes the same draws as `rng` will."""
    return rng if rng is NO_DRAWS else rng.__copy__()


class Draw(NamedTuple):
    """One call on an op's `Rng`, such as "uniform", and what it gave."""

    method: str
    value: Any


class RecordingRng:
    """Stands for an `Rng`, and notes each draw under its place in the stream."""

    def __init__(self, rng: Rng, draws: dict[int, Draw]) -> None:
        self.rng, self._draws = rng, draws

    def __copy__(self) -> "RecordingRng":
        return RecordingRng(twin(self.rng), self._draws)

    def __getattr__(self, name: str) -> Any:
        method = getattr(self.rng, name)

        def draw(*args: Any, **kwargs: Any) -> Any:
            place, value = self.rng._drawn, method(*args, **kwargs)
            self._draws[place] = Draw(name, copy.copy(value))
            return value

        return draw

"""Keeps the copies of a user's random generator from giving each process the same numbers."""

import importlib
import random
import sys
from typing import Any, cast

import numpy as np


def is_generator(value: Any) -> bool:
    """Say whether a value is a random generator of Python's, NumPy's or torch's.

    A NumPy `Generator` keeps all its state in a `BitGenerator`, which is pickled with it.
    """
    torchs = getattr(sys.modules.get("torch"), "Generator", None)
    kinds = random.Random, np.random.RandomState, torchs
    return type(value) in kinds or isinstance(value, np.random.BitGenerator)


def module_of(generator: Any) -> str | None:
    """Return the module whose functions draw from this generator, if it is a global one."""
    return next((n for n in ("random", "numpy.random") if generator is global_generator(n)), None)


def global_generator(module: str) -> Any:
    """Return the generator behind a module's functions."""
    return importlib.import_module(module).random.__self__


def branch(generator: Any, number: int) -> None:
    """Move a generator to a stream that depends on its state and `number`. 0 leaves it as it is."""
    if not number:
        return
    if isinstance(generator, random.Random):
        generator.seed(generator.randbytes(16) + number.to_bytes(8))
    elif isinstance(generator, np.random.BitGenerator):
        other = type(generator)([*np.random.Generator(generator).bytes(16), number])
        # Unlike `state`, this includes the seed sequence, from which `spawn` draws.
        cast(Any, generator).__setstate__(other.__getstate__())
    elif isinstance(generator, np.random.RandomState):
        kind = getattr(np.random, generator.get_state(legacy=False)["bit_generator"])
        generator.set_state(kind([*generator.bytes(16), number]).state)
    else:
        state = generator.get_state().numpy().tobytes()
        generator.manual_seed(random.Random(state + number.to_bytes(8)).getrandbits(63))

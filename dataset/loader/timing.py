"""What a loader's clock says of where the time went."""

from pixelmill.transforms.core.clock import Clock
from pixelmill.transforms.engine.cores import usable_cores

# Less than this is too little to judge by.
_ENOUGH_SECONDS = 0.25


def seconds_of(clock: Clock) -> dict[str, float]:
    """Return the times of `Loader.stats`."""
    spent = clock.totals()
    return {
        "waiting_seconds": spent["waiting"],
        "consuming_seconds": spent["consuming"],
        "fetching_seconds": max(spent["working"] - spent["computing"], 0.0),
        "computing_seconds": spent["computing"],
        "python_seconds": float(sum(clock.python_steps().values())),
    }


def step_that_holds_the_gil(clock: Clock, threads: int | None) -> str | None:
    """Return the step whose Python code keeps threads from running side by side, if one does.

    Code that waits takes no CPU time, and code that frees the GIL keeps the cores busy.
    """
    spent, steps = clock.totals(), clock.python_steps()
    elapsed, python = spent["waiting"] + spent["consuming"], sum(steps.values())
    if python < max(elapsed / 2, _ENOUGH_SECONDS) or spent["waiting"] < elapsed / 4:
        return None
    could_run = usable_cores() if threads is None else min(threads, usable_cores())
    is_held = could_run > 1 and spent["running"] < 0.75 * could_run * elapsed
    return max(steps, key=steps.__getitem__) if is_held else None

"""Waiting for many files at once."""

import threading
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Work that is over within this many seconds shows no progress bar.
_PATIENCE = 2.0


def parallel_map(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    progress: str = "",
    threads: int = 32,
) -> list[Result]:
    """Return `function` of each item, called on many threads. It suits work that mostly waits.

    The error of the earliest item that fails is raised. With `progress`, such as "Indexing
    shards", a bar with that title appears on stderr if the work takes a while.
    """
    if len(items) < 2 and not progress:
        return [function(item) for item in items]
    results: dict[int, Result] = {}
    errors: dict[int, BaseException] = {}
    numbers = iter(range(len(items)))

    def work() -> None:
        while not errors and (number := next(numbers, None)) is not None:
            try:
                results[number] = function(items[number])
            except BaseException as error:
                errors[number] = error

    # Daemons, so that Ctrl-C need not wait for a server.
    team = [threading.Thread(target=work, daemon=True) for _ in range(min(threads, len(items)))]
    try:
        for thread in team:
            thread.start()
        _join(team, progress, results, len(items))
    except BaseException as error:
        errors[-1] = error
    if errors:
        raise errors[min(errors)]
    return [results[number] for number in range(len(items))]


def _join(team: list[threading.Thread], title: str, done: dict[int, Any], total: int) -> None:
    deadline = monotonic() + _PATIENCE
    for thread in team:
        thread.join(max(deadline - monotonic(), 0) if title else None)
    if not any(thread.is_alive() for thread in team):
        return
    from tqdm import tqdm

    with tqdm(desc=title, total=total, initial=len(done), unit="file") as bar:
        for thread in team:
            while thread.is_alive():
                thread.join(0.5)
                bar.update(len(done) - bar.n)

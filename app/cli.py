"""The `pixelmill` command: calls a function, and prints its result or its error."""

import io
import json
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pixelmill
from pixelmill.arguments import parse, printable
from pixelmill.reports import count_groups, in_units, print_group, print_stats


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    options = parse(arguments)
    command = options.pop("command")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that it has no letters for
    try:
        # Imported late, so that --help and --version answer at once.
        from pixelmill.transforms import PixelmillError

        try:
            with warnings.catch_warnings(), _ending_tidily():
                warnings.showwarning = lambda message, *_, **__: _complain(f"warning: {message}")
                status = _COMMANDS[command](**_with_annotations(options))
            sys.stdout.flush()
            return status or 0
        except PixelmillError as error:
            _complain(error)
            if advice := _advice(command, error, options):
                _complain(advice)
    except BrokenPipeError:  # as in `pixelmill scan photos | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        _complain(f"{error.filename}: {error.strerror}" if error.filename else error)
    except MemoryError as error:
        _complain(f"out of memory. {error}")
    except KeyboardInterrupt:
        _complain("interrupted")
        return 130
    return 1


@contextmanager
def _ending_tidily() -> Iterator[None]:
    """Unwind on SIGTERM, as on Ctrl-C, so that unfinished output is removed."""
    usual = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, usual)


def _with_annotations(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options for a command's function, which takes a dataset for --annotations."""
    if not (form := options.pop("annotations", None)):
        return options
    from pixelmill.inputs import open_annotated

    paths = {key: options[key] for key in ("data", "other") if options.get(key)}
    return options | {key: open_annotated(path, form) for key, path in paths.items()}


def _advice(command: str, error: Exception, options: dict[str, Any]) -> str | None:
    """Say what the command offers against an error that speaks of the library."""
    from pixelmill.transforms import DataError, SpecError

    if command == "run" and "cannot stack" in str(error):
        return "one .npy file needs one shape; --images writes images of any size"
    if not isinstance(error, DataError) or isinstance(error, SpecError) or error.index is None:
        return None
    skips = command == "run" and options["on_error"] == "raise"
    return "`pixelmill scan` lists all the bad files" + ", and --on-error skip omits them" * skips


def _complain(text: object) -> None:
    print(f"pixelmill: {printable(text)}", file=sys.stderr)


def _demo(folder: str | None) -> int:
    from pixelmill.demo import run_demo

    return run_demo(folder)


def _check(pipeline: str) -> None:
    print(*map(printable, pixelmill.check(pipeline).split("\n")), sep="\n")


def _preview(**options: Any) -> None:
    pixelmill.preview(**options)
    print(f"Wrote {printable(options['output'])}")


def _show(**options: Any) -> None:
    pixelmill.show(**options)
    print(f"Wrote {printable(options['output'])}")


def _run(**options: Any) -> None:
    samples, errors = pixelmill.run(**options, progress=True)
    for error in errors:
        _complain(f"skipped {error}")
    skipped = f", and skipped {len(errors)}" if errors else ""
    count = f"{samples:,} sample{'' if samples == 1 else 's'}"
    print(f"Wrote {count} to {printable(options['output'])}{skipped}")


def _stats(**options: Any) -> None:
    as_json = options.pop("json")
    found = pixelmill.stats(**options, progress=True)
    if as_json:
        print(json.dumps(found, indent=2))
        return
    print_stats(found)


def _scan(duplicates: bool, other: str | None, **options: Any) -> int:
    if duplicates:
        groups, errors = pixelmill.duplicates(**options, other=other, progress=True)
        splits = 1 if other is None else 2
        for group in groups:
            print_group(group, splits)
        print(count_groups(groups, splits), file=sys.stderr)
    else:
        errors = pixelmill.scan(**options, progress=True)
    for error in errors:
        print(printable(error))
    print(f"{len(errors) or 'No'} bad file{'' if len(errors) == 1 else 's'}", file=sys.stderr)
    return 1 if errors else 0


def _convert(**options: Any) -> None:
    pixelmill.convert(**options)
    print(f"Wrote {printable(options['output'])}")


def _cache(clear: bool) -> None:
    from pixelmill.dataset import storage

    usage = storage.usage()
    if clear:
        storage.clear()
        print(f"Removed {in_units(usage.indexes + usage.blocks)} from {printable(usage.folder)}")
        return
    print(f"folder     {printable(usage.folder)} (PIXELMILL_CACHE)")
    blocks, limit = in_units(usage.blocks), in_units(usage.limit)
    print(f"indexes    {in_units(usage.indexes)}")
    print(f"downloads  {blocks}, of at most {limit} (PIXELMILL_CACHE_GB)")


def _schema() -> None:
    from pixelmill.serialization import json_schema

    print(json.dumps(json_schema(), indent=1))


_COMMANDS: dict[str, Callable[..., int | None]] = {
    "demo": _demo,
    "check": _check,
    "preview": _preview,
    "run": _run,
    "show": _show,
    "stats": _stats,
    "scan": _scan,
    "convert": _convert,
    "cache": _cache,
    "schema": _schema,
}

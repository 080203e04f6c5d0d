"""Guards the commands' output: nothing is overwritten unasked, or seen half-written."""

import errno
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pixelmill.dataset import storage
from pixelmill.dataset.sources.listing import is_image
from pixelmill.inputs import PathLike
from pixelmill.transforms.core.errors import ParameterError

PATHS = "paths.txt"
_UNFINISHED = ".pixelmill-*.partial"
# Lists what a run wrote, so that the next can remove that and nothing else.
_RECORD = ".pixelmill-run.json"


def real(path: Path) -> Path:
    """Return where a path leads. `Path.resolve` would raise `RuntimeError` on a loop of links."""
    return Path(os.path.realpath(path))


def vacant(output: PathLike, force: bool, *, folder: bool = False) -> Path:
    """Return `output`, or raise if there is anything to lose there, or it is of the wrong kind."""
    if not os.fspath(output):  # as from a shell variable that is not set
        raise ParameterError("the output needs a name; got ''")
    if storage.is_url(name := os.fspath(output)):
        raise ParameterError(f"the output must be on this machine; got {storage.shown(name)!r}")
    path = Path(os.path.expanduser(output))
    nearest = next(filter(Path.exists, [path, *path.absolute().parents]))
    if nearest != path:
        if not nearest.is_dir():
            raise NotADirectoryError(errno.ENOTDIR, f"{nearest} is a file", os.fspath(output))
    elif path.is_dir() != folder:
        reason = "a file, but the output is a folder" if folder else "a folder; name a file in it"
        raise FileExistsError(errno.EEXIST, f"it is {reason}", os.fspath(output))
    elif not force and (not folder or any(not each.match(_UNFINISHED) for each in path.iterdir())):
        reason = "it exists already; to overwrite it, pass --force (in Python, force=True)"
        raise FileExistsError(errno.EEXIST, reason, os.fspath(output))
    return path


@contextmanager
def staged(output: Path, force: bool) -> Iterator[Path]:
    """Yield a hidden folder, whose files move to `output` if the block succeeds, or else vanish."""
    target = real(output)
    home = target if target.is_dir() else target.parent
    scratch = home / _UNFINISHED.replace("*", os.urandom(4).hex())
    try:
        scratch.mkdir(parents=True)
        yield scratch
        if (target / _RECORD).exists():  # another run may have ended since this one began
            vacant(output, force, folder=True)
        _publish(scratch, target)
    except OSError as error:
        if error.strerror and str(error.filename or scratch).startswith(str(scratch)):
            error.filename = os.fspath(output)
        raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _publish(scratch: Path, target: Path) -> None:
    names = [path.relative_to(scratch).as_posix() for path in scratch.rglob("*") if path.is_file()]
    (scratch / _RECORD).write_text(json.dumps(names))
    if not target.exists():
        scratch.rename(target)
        return
    _require_room(target, names)
    # The list of paths goes first and comes back last, so that half of a run has none.
    (target / PATHS).unlink(missing_ok=True)
    with_images = any(map(is_image, names))
    for old in _earlier_files(target):
        # Unless images are written, an earlier run's may be this one's sources.
        if with_images or not is_image(old.name):
            old.unlink(missing_ok=True)
            with suppress(OSError):
                os.removedirs(old.parent)  # if empty, it would count as a class
    for name in [_RECORD, *sorted(names, key=lambda name: name == PATHS)]:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch / name).replace(target / name)


def _require_room(target: Path, names: list[str]) -> None:
    """Raise `OSError`, while the earlier run is still whole, if a file could not be moved in."""
    folders = {target / folder for name in names for folder in Path(name).parents}
    # A link would lead out of the output.
    obstacles = [each for each in folders if each.is_symlink() or each.is_file()]
    obstacles += [target / name for name in names if (target / name).is_dir()]
    if obstacles:
        reason = "it is in the way of the output; remove it, or choose another folder"
        raise FileExistsError(errno.EEXIST, reason, os.fspath(min(obstacles)))


def _earlier_files(target: Path) -> list[Path]:
    try:
        files = [target / name for name in json.loads((target / _RECORD).read_bytes())]
        return [file for file in files if real(file.parent).is_relative_to(target)]
    except (FileNotFoundError, ValueError, TypeError):
        return []

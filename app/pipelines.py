"""`check` and `convert`: the commands that need no data."""

import os
from pathlib import Path

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.inputs import PathLike, open_pipeline, refuse_to_overwrite


def check(pipeline: T.Operation | ds.Dataset | PathLike) -> str:
    """Return each step's shape and dtype, or raise the error with its place in the file."""
    loaded = pipeline
    if not isinstance(loaded, T.Operation | ds.Dataset):
        loaded = serialization.load(loaded)
    if isinstance(loaded, ds.Dataset):
        return "\n".join([repr(loaded), *(f"{name}: {spec}" for name, spec in loaded.spec.items())])
    return open_pipeline(loaded).explain()


def convert(source: PathLike, output: PathLike, *, force: bool = False) -> None:
    """Save another library's file, or the preprocessing of a model's folder or name, as ours."""
    refuse_to_overwrite(output, force)
    path = Path(source)
    # A mistyped file name should not be looked up on a hub.
    is_file = path.is_file() or path.suffix.lower() in (".json", ".yaml", ".yml")
    loaded = (
        serialization.load(path) if is_file else serialization.from_pretrained(os.fspath(source))
    )
    serialization.save(loaded, output)

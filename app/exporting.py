"""`run`: applies a pipeline to a dataset, and writes the result to a folder."""

import io
import json
import os
import shutil
import sys
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from PIL import Image

from pixelmill import dataset as ds
from pixelmill import transforms as T
from pixelmill.dataset.sources.source import warn
from pixelmill.inputs import (
    UNFINISHED,
    PathLike,
    fitted,
    in_batches,
    mapped,
    on_cpu,
    open_data,
    open_pipeline,
    refuse_to_overwrite,
    stages,
    with_progress,
)
from pixelmill.transforms.params import argument
from pixelmill.writers import PATHS, ImageWriter, Writer, writer_for

Format = Literal["png", "jpg", "webp"]
_SAVING: dict[str, dict[str, Any]] = {
    "png": {"format": "PNG"},
    "jpg": {"format": "JPEG", "quality": 95},
    "webp": {"format": "WEBP", "lossless": True},
}
# Lists what a run wrote, so that the next can remove that and nothing else.
_RECORD = ".pixelmill-run.json"


class Written(NamedTuple):
    """How many samples `run` wrote, and the errors of those that it skipped."""

    samples: int
    errors: list[T.DataError]


def run(
    pipeline: T.Operation | PathLike,
    data: ds.Dataset | PathLike,
    output: PathLike,
    *,
    images: Format | None = None,
    seed: int = 0,
    workers: int | None = None,
    on_error: Literal["raise", "skip"] = "raise",
    force: bool = False,
    progress: bool = False,
) -> Written:
    """Apply a pipeline to data, in its order, and stream the result into the folder `output`.

    Each array column becomes `NAME.npy`, any other `NAME.jsonl`, and the sources are listed in
    `paths.txt`. With `images`, pictures become files of that format, in the source's layout.
    Nothing appears in `output` until all is done. `force` replaces an earlier run's files, and
    leaves others alone.
    """
    images = argument("run", "images", images, Format | None)
    on_error = argument("run", "on_error", on_error, Literal["raise", "skip"])
    refuse_to_overwrite(output, force, folder=True)
    chain, source = open_pipeline(pipeline), open_data(data)
    source, target = fitted(source, chain), Path(output).resolve()
    result = mapped(source, chain)
    if not len(result):
        raise T.ParameterError("run: the data has no samples")
    if isinstance(stages(source)[0], ds.ImageFolder) and _root(source).resolve() in target.parents:
        warn(f"run: {output} lies in the image folder, and may count as a class there from now on")
    pictures = result._schema.roles.named(result.spec, "image", "mask") if images else []
    for name in pictures:
        encode = _Encode("png" if name == "mask" else images or "png", result.spec[name].layout)
        result = result.map(encode, name)
    loader = ds.Loader(
        in_batches(result), workers, seed=seed, on_error=on_error, max_errors=sys.maxsize
    )

    home = target if target.is_dir() else target.parent
    scratch = home / UNFINISHED.replace("*", os.urandom(4).hex())
    try:
        scratch.mkdir(parents=True)
        with ExitStack() as files:
            writers: dict[str, Writer] = {}
            for name in pictures:
                writer = ImageWriter(scratch, name, images or "png", _root(source), target)
                writers[name] = files.enter_context(writer)
            count = 0
            for batch in files.enter_context(closing(with_progress(loader, "run", progress))):
                if count and batch.keys() != writers.keys():
                    raise T.SpecError(
                        f"run: the columns are {list(writers)} at first, and {list(batch)} from "
                        f"sample {count}. Keep those that every sample has, with select()."
                    )
                for name, column in batch.items():
                    if name not in writers:
                        writers[name] = files.enter_context(writer_for(scratch, name, column))
                    writers[name].write(column, batch)
                count += len(next(iter(batch.values()), ()))
        if not count:
            raise loader.errors[0]
        _publish(scratch, target, bool(pictures))
    except OSError as error:
        if error.strerror and str(error.filename or scratch).startswith(str(scratch)):
            error.filename = os.fspath(output)
        raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return Written(count, list(loader.errors))


@dataclass(frozen=True)
class _Encode(T.Operation):
    """Turns an image into the bytes of a file, on the loader's threads."""

    ending: str
    layout: str | None

    def apply(self, image: Any, rng: T.Rng) -> bytes:
        image = on_cpu(image)
        pixels = np.moveaxis(image, -3, -1) if self.layout == "CHW" else image
        pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
        deep = pixels.dtype == np.uint16 and pixels.ndim == 2 and self.ending == "png"
        channels = [(), (3,)] if self.ending == "jpg" else [(), (3,), (4,)]
        if not (deep or (pixels.dtype == np.uint8 and pixels.shape[2:] in channels)):
            # Not a SpecError, which would count as one bad sample among many.
            floats = pixels.dtype.kind == "f"
            cure = "End the pipeline before Normalize or ToTensor, or write" if floats else "Write"
            raise T.ParameterError(
                f"run: a {self.ending} file cannot hold {image.dtype} {image.shape}. "
                f"{cure} arrays in place of images."
            )
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, **_SAVING[self.ending])
        return file.getvalue()


def _root(data: ds.Dataset) -> Path:
    """Return the folder that a source's paths start from."""
    source = stages(data)[0]
    root = getattr(source, "root", None) or getattr(source, "images", None)
    listing = getattr(source, "file", None) or getattr(source, "config", "")
    return Path(os.path.abspath(os.path.expanduser(root or Path(listing).parent)))


def _publish(scratch: Path, target: Path, with_images: bool) -> None:
    names = [path.relative_to(scratch).as_posix() for path in scratch.rglob("*") if path.is_file()]
    (scratch / _RECORD).write_text(json.dumps(names))
    if not target.exists():
        scratch.rename(target)
        return
    # The list of paths goes first and comes back last, so that half of a run has none.
    (target / PATHS).unlink(missing_ok=True)
    for old in _earlier_files(target):
        # Unless images are written, an earlier run's may be this one's sources.
        if with_images or old.suffix in (".npy", ".jsonl"):
            old.unlink(missing_ok=True)
            with suppress(OSError):
                old.parent.rmdir()  # if empty, it would count as a class
    for name in [_RECORD, *sorted(names, key=lambda name: name == PATHS)]:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch / name).replace(target / name)


def _earlier_files(target: Path) -> list[Path]:
    try:
        files = [target / name for name in json.loads((target / _RECORD).read_bytes())]
        return [file for file in files if file.parent.resolve().is_relative_to(target)]
    except (FileNotFoundError, ValueError, TypeError):
        return []

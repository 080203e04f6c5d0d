"""`run`: applies a pipeline to a dataset, and writes the result to a folder."""

import io
import os
import shutil
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from PIL import Image

from pixelmill import dataset as ds
from pixelmill import transforms as T
from pixelmill.inputs import (
    PathLike,
    fitted,
    in_batches,
    open_data,
    open_pipeline,
    refuse_to_overwrite,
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
    Nothing appears in `output` until all is done. Other files there are left alone.
    """
    images = argument("run", "images", images, Format | None)
    on_error = argument("run", "on_error", on_error, Literal["raise", "skip"])
    refuse_to_overwrite(output, force)
    chain, source = open_pipeline(pipeline), open_data(data)
    source, target = fitted(source, chain), Path(output).resolve()
    result = (in_batches(source, "list") if chain._per_batch else source).map(chain)
    pictures = result._schema.roles.named(result.spec, "image", "mask") if images else []
    for name in pictures:
        encode = _Encode("png" if name == "mask" else images or "png", result.spec[name].layout)
        result = result.map(encode, name)
    loader = ds.Loader(
        in_batches(result), workers, seed=seed, on_error=on_error, max_errors=sys.maxsize
    )

    home = target if target.is_dir() else target.parent
    scratch = home / f".pixelmill-{os.urandom(4).hex()}.partial"
    scratch.mkdir(parents=True)
    try:
        count = 0
        with ExitStack() as files:
            writers: dict[str, Writer] = {}
            for name in pictures:
                writer = ImageWriter(scratch, name, images or "png", _root(source), target)
                writers[name] = files.enter_context(writer)
            for batch in with_progress(loader, "run", progress):
                for name, column in batch.items():
                    if name not in writers:
                        writers[name] = files.enter_context(writer_for(scratch, name, column))
                    writers[name].write(column, batch)
                count += len(next(iter(batch.values()), ()))
        if not count:
            raise next(iter(loader.errors), T.ParameterError("run: the data has no samples"))
        _publish(scratch, target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return Written(count, list(loader.errors))


@dataclass(frozen=True)
class _Encode(T.Operation):
    """Turns an image into the bytes of a file, on the loader's threads."""

    ending: str
    layout: str | None

    def apply(self, image: Any, rng: T.Rng) -> bytes:
        pixels = np.moveaxis(image, 0, -1) if self.layout == "CHW" else image
        pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
        deep = pixels.dtype == np.uint16 and pixels.ndim == 2 and self.ending == "png"
        channels = [(), (3,)] if self.ending == "jpg" else [(), (3,), (4,)]
        if not (deep or (pixels.dtype == np.uint8 and pixels.shape[2:] in channels)):
            # Not a SpecError, which would count as one bad sample among many.
            raise T.ParameterError(
                f"run: a {self.ending} file cannot hold {image.dtype} {image.shape}. End the "
                "pipeline before Normalize or ToTensor, or write arrays in place of images."
            )
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, **_SAVING[self.ending])
        return file.getvalue()


def _root(data: Any) -> Path:
    """Return the folder that a source's paths start from."""
    while hasattr(data, "data"):
        data = data.data
    root = getattr(data, "root", None) or Path(getattr(data, "file", "")).parent
    return Path(os.path.abspath(os.path.expanduser(root)))


def _publish(scratch: Path, target: Path) -> None:
    if not target.exists():
        scratch.rename(target)
        return
    # The list of paths goes first and comes back last, so that a mix of two runs has none.
    (target / PATHS).unlink(missing_ok=True)
    files = [path for path in scratch.rglob("*") if path.is_file()]
    for path in sorted(files, key=lambda path: path == scratch / PATHS):
        final = target / path.relative_to(scratch)
        final.parent.mkdir(parents=True, exist_ok=True)
        path.replace(final)

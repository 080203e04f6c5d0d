"""`run`: applies a pipeline to a dataset, and writes the result to a folder."""

import json
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

from pixelmill import dataset as ds
from pixelmill import transforms as T
from pixelmill.chains import OnError, class_numbers, fitted, mapped, one_pass, stages, with_progress
from pixelmill.dataset import storage
from pixelmill.dataset.stages.map import crossing_of
from pixelmill.image_files import Format, ImageWriter, encoded
from pixelmill.inputs import PathLike, open_data, open_pipeline, root_of
from pixelmill.outputs import real, staged, vacant
from pixelmill.transforms.core.errors import warn
from pixelmill.transforms.core.params import argument
from pixelmill.writers import Writer, write_batches, writer_for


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
    on_error: OnError = "raise",
    force: bool = False,
    progress: bool = False,
) -> Written:
    """Apply a pipeline to data, in its order, and stream the result into the folder `output`.

    Each array column becomes `NAME.npy`, and any other `NAME.jsonl`. `paths.txt` lists the sources,
    and `classes.json` their labels. Nothing appears in `output` until all is done.

    Args:
        pipeline: A pipeline or op, or the path of a saved one.
        data: A dataset, or a path that the `pixelmill` command takes.
        output: The folder to write.
        images: A format, such as "png". Pictures then become files of it, in the source's layout,
            and masks become PNGs.
        seed: Chooses the draws of random ops.
        workers: The number of threads. By default, one for each usable core.
        on_error: "raise" stops at a bad sample, and "skip" leaves it out.
        force: Whether to remove an earlier run's files, and overwrite those of the same name.
        progress: Whether to show a progress bar on a terminal.
    """
    images = argument("run", "images", images, Format | None)
    on_error = argument("run", "on_error", on_error, OnError)
    folder = vacant(output, force, folder=True)
    if folder.suffix.lower() in (".npy", ".npz") and not folder.is_dir():
        raise T.ParameterError(f"run: the output is a folder, which gets image.npy; got {output}")
    chain, opened = open_pipeline(pipeline), open_data(data)
    result, source = mapped(fitted(opened, chain), chain), stages(opened)[0]
    if not len(result):
        raise T.ParameterError("run: the data has no samples")
    target = real(folder)
    if isinstance(source, ds.ImageFolder) and _holds(root_of(source), target):
        warn(f"run: {output} lies in the image folder, and may count as a class there from now on")
    if images and (crossing := crossing_of(result)):
        raise T.ParameterError(
            f"run: image files are not made of tensors. End the pipeline before {crossing.name}, "
            "or write arrays in place of images."
        )
    result = encoded(result, images) if images else result
    loader = one_pass(result, workers, on_error, seed)

    with staged(folder, force) as scratch, ExitStack() as files:
        if classes := class_numbers(opened):
            (scratch / "classes.json").write_text(json.dumps(classes, indent=2) + "\n")

        def choose(name: str, first: Any) -> Writer:
            # A list may start with samples that lack their picture.
            if images and isinstance(first, list) and name != "path":
                return ImageWriter(scratch, name, source, target)
            return writer_for(scratch, name, first)

        batches = files.enter_context(closing(with_progress(loader, "run", progress)))
        if not (count := write_batches(batches, choose)):
            raise loader.errors[0]
    return Written(count, loader.errors)


def _holds(folder: str, output: Path) -> bool:
    return storage.is_local(folder) and real(Path(folder)) in output.parents

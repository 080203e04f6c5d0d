"""How many patches or tiles an image will give, from its header alone."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from pixelmill.transforms.codecs import is_pillow
from pixelmill.transforms.codecs.file import file_of_record, is_record
from pixelmill.transforms.codecs.files import ENCODED_TYPES, Files
from pixelmill.transforms.codecs.formats import TIFF_STARTS
from pixelmill.transforms.codecs.header import read_frame
from pixelmill.transforms.codecs.pixels import Request
from pixelmill.transforms.core.errors import DataError, ParameterError, SpecError, brief, name_step
from pixelmill.transforms.core.params import Pair, PositiveInt, argument
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.ops.bases.cutting import Cutting, Reshaping
from pixelmill.transforms.ops.bases.geometric import GeometricOp
from pixelmill.transforms.ops.bases.operation import Operation
from pixelmill.transforms.ops.decode import Decode
from pixelmill.transforms.ops.imported_outputs import ProcessorOutputs
from pixelmill.transforms.ops.pipeline import Pipeline
from pixelmill.transforms.ops.sizes import keeps_size, output_sizes

_CALLER = "count_patches"
# EXIF orientations from this one on swap the sides.
_FIRST_TURNED = 5


class _Way(NamedTuple):
    """The steps that decide the count. Without a `cut`, every image is one tile."""

    decode: Decode
    resizes: list[Operation]
    cut: Cutting | None


def count_patches(pipeline: Operation, image: Any) -> int:
    """Return how many patches or tiles a pipeline cuts an image into, without decoding it.

    Padding is not counted, and a thumbnail is.

    Args:
        pipeline: A pipeline with `CutPatches` or `CutTiles`, or one that `from_pretrained` made
            for a vision-language model which cuts images.
        image: A file's bytes, a `pathlib.Path`, a Pillow image, an HWC array, or the
            `(height, width)` that the image has after decoding.

    Raises:
        SpecError: The pipeline would refuse an image of this size.
        DataError: The file has no readable header.

    Example:
        >>> pipeline = T.Pipeline([T.ResizeToPatchBudget(16, max_patches=256), T.CutPatches(16)])
        >>> T.count_patches(pipeline, (375, 500))
        252
    """
    way = _way_of(argument(_CALLER, "pipeline", pipeline, Operation))
    height, width = _size_of(image, way.decode)
    if way.cut is None:
        return 1
    for op in way.resizes:
        height, width = _size_after(op, height, width)
    try:
        return way.cut.count_pieces(height, width)
    except SpecError as error:
        name_step(error, way.cut.name)
        raise


@lru_cache(16)
def _way_of(pipeline: Operation) -> _Way:
    decodes, resizes = list[Decode](), list[Operation]()
    for op, _ in Pipeline([pipeline]).walk_steps(Schema.of(None)):
        if isinstance(op, Cutting) or (isinstance(op, ProcessorOutputs) and op.tiled):
            # A later `Decode` gets pixels, and so turns nothing.
            decode = next(iter(decodes), Decode(exif=False))
            return _Way(decode, resizes, op if isinstance(op, Cutting) else None)
        if isinstance(op, Decode):
            decodes.append(op)
        elif not (isinstance(op, Reshaping) or keeps_size(op)):
            resizes.append(op)
    raise ParameterError(
        f"{_CALLER}: the pipeline has no CutPatches or CutTiles among its own steps. If one lies "
        "in a choice or a Schedule, pass that branch."
    )


def _size_after(op: Operation, height: int, width: int) -> tuple[int, int]:
    if isinstance(op, GeometricOp) and not op.is_random:  # `output_sizes` is made for many
        try:
            rows, columns = op.output_size(height, width)
        except SpecError as error:
            name_step(error, op.name)
            raise
        if rows and columns:
            return rows, columns
    heights, widths = output_sizes(op, [height], [width])
    if not (heights.item() and widths.item()):
        raise SpecError(f"{op.name}: cannot take a {height} x {width} image")
    return heights.item(), widths.item()


def _size_of(image: Any, decode: Decode) -> tuple[int, int]:
    """Return the height and width that an image has after `decode`."""
    image = file_of_record(image) if is_record(image) else image
    if isinstance(image, np.ndarray) and image.ndim == 1 and image.dtype == np.uint8:
        image = image.tobytes()
    if isinstance(image, ENCODED_TYPES):
        height, width, orientation, is_tiff = _in_file(Files.of([image]), decode)
    elif is_pillow(image):
        from pixelmill.transforms.codecs.orientation import stored_frame

        (height, width, orientation), is_tiff = stored_frame(image), image.format == "TIFF"
    elif isinstance(image, np.ndarray) and image.ndim in (2, 3) and image.size:
        return image.shape[0], image.shape[1]
    elif isinstance(image, tuple | list | np.ndarray):
        height, width = argument(_CALLER, "image", image, Pair[PositiveInt])
        return height, width
    else:
        raise ParameterError(
            f"{_CALLER}: image must be bytes, a pathlib.Path, a Pillow image, an array or "
            f"(height, width); got {brief(image)}"
        )
    turns = decode.exif is True or (decode.exif == "tiff" and is_tiff)
    return (width, height) if turns and orientation >= _FIRST_TURNED else (height, width)


def _in_file(files: Files, decode: Decode) -> tuple[int, int, int, bool]:
    try:
        data, request = files.content(0), Request(max_pixels=decode.max_pixels)
        height, width, orientation = read_frame(data, request)
        request.check_size(height, width)
    except DataError as error:
        error.path = error.path or files.paths[0]
        raise
    return height, width, orientation, data.startswith(TIFF_STARTS)

"""`preview`: a picture of what a pipeline does."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from pixelmill import dataset as ds
from pixelmill import transforms as T
from pixelmill.drawing import Tile, annotated, grid
from pixelmill.inputs import (
    PathLike,
    decoded,
    fitted,
    open_data,
    open_pipeline,
    refuse_to_overwrite,
)
from pixelmill.transforms.atomic import replacing
from pixelmill.transforms.params import PositiveInt, argument
from pixelmill.transforms.schema import Schema

# These change the numbers that stand for a colour, and not the colour.
_UNITS = (T.Normalize, T.Rescale, T.ToTensor, T.ToDtype, T.TypeCast)
_STEPS_IN_A_ROW = 5


def preview(
    pipeline: T.Operation | PathLike,
    data: ds.Dataset | PathLike,
    output: PathLike | None = None,
    *,
    samples: int = 5,
    draws: int = 4,
    steps: bool = False,
    seed: int = 0,
    force: bool = False,
) -> Image.Image:
    """Return a contact sheet, which a notebook shows inline, and save it if `output` is given.

    Each row has a source beside several draws, with normalisation undone and annotations drawn.
    With `steps`, the sheet has the first sample after each op instead.
    """
    samples = argument("preview", "samples", samples, PositiveInt)
    draws = argument("preview", "draws", draws, PositiveInt)
    if output is not None:
        refuse_to_overwrite(output, force)
        if Path(output).suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp"):
            raise T.ParameterError(f"preview: {output} must end in .png, .jpg or .webp")
    chain, whole = open_pipeline(pipeline), open_data(data)
    if whole._batch_size:
        raise T.ParameterError("preview: the data is in batches; give it without its batch stage")
    rows = np.unique(np.linspace(0, len(whole) - 1, samples).round().astype(int)).tolist()
    source = fitted(whole.at_epoch(0, seed).subset(rows), chain)

    decode = next((step.op for step in chain._built._steps if isinstance(step.op, T.Decode)), None)
    originals = _tiles(decoded(source, decode), replace(chain, ops=[]), 0, seed, "")
    if steps:
        ops = [op for op, _ in chain._walk(Schema.of(None))]
        tiles = originals[0]
        for count, op in enumerate(ops, 1):
            # Draws are keyed by an op's number, so each part of a chain draws as the whole does.
            tiles += _tiles(source, replace(chain, ops=ops[:count]), 0, seed, op.name)[0]
        sheet = grid(
            [tiles[n : n + _STEPS_IN_A_ROW] for n in range(0, len(tiles), _STEPS_IN_A_ROW)]
        )
    else:
        epochs = range(draws if chain.is_random else 1)
        results = [_tiles(source, chain, epoch, seed, f"draw {epoch + 1}") for epoch in epochs]
        columns = zip(originals, *results, strict=True)
        sheet = grid([[tile for cell in row for tile in cell] for row in columns])

    if output is not None:
        with replacing(output) as file:
            sheet.save(file, Image.registered_extensions()[Path(output).suffix.lower()])
    return sheet


def _tiles(data: ds.Dataset, chain: T.Pipeline, epoch: int, seed: int, title: str) -> list[Any]:
    """Return for each sample a list of tiles: one for each image that the chain makes of it."""
    if chain._per_batch:
        result = data.batch(len(data), collate="list").map(chain)
        (batch,) = result.at_epoch(epoch, seed)
        samples = [{name: batch[name][row] for name in batch} for row in range(len(data))]
    else:
        result = data.map(chain)
        samples = list(result.at_epoch(epoch, seed))
    rows = []
    for sample in samples:
        row = []
        for name in result._schema.roles.named(sample, "image"):
            value, layout = sample[name], result.spec.get(name, T.Spec(None, None)).layout
            pixels = np.asarray(value.cpu() if hasattr(value, "cpu") else value)
            pixels = pixels[..., None] if layout == "HW" or pixels.ndim == 2 else pixels
            pixels = np.moveaxis(pixels, -3, -1) if layout == "CHW" else pixels
            heading = title or Path(sample.get("path", "source")).name
            heading += "" if name == "image" else f", {name}"
            shape = " x ".join(map(str, value.shape))
            for frame in pixels.reshape(-1, *pixels.shape[-3:]):
                picture = annotated(_colours(frame, chain), sample)
                row.append(Tile(picture, heading, f"{pixels.dtype} {shape}"))
        rows.append(row)
    return rows


def _colours(pixels: Any, chain: T.Pipeline) -> Any:
    """Return an HWC image as RGB bytes, undoing the chain's changes of units."""
    if pixels.dtype != np.uint8:
        ends = np.zeros((2, 1, pixels.shape[2]), np.uint8)
        ends[1] = 255
        try:
            for step in chain._built._steps:
                ends = step.op.apply(ends, T.Rng(0)) if isinstance(step.op, _UNITS) else ends
        except ValueError:  # the number of channels changed on the way
            ends = ends[:0]
        if ends.dtype != pixels.dtype or ends.shape != (2, 1, pixels.shape[2]):
            ends = np.array([np.nanmin(pixels), np.nanmax(pixels)])  # the source was not bytes
        black, white = ends.astype(np.float64)
        shares = np.nan_to_num((pixels - black) / np.where(white == black, 1, white - black))
        pixels = np.rint(shares.clip(0, 1) * 255).astype(np.uint8)
    return pixels[..., [0, 1, 2] if pixels.shape[2] > 2 else [0, 0, 0]]

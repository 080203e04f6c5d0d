"""`preview`: a picture of what a pipeline does."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image

from pixelmill import dataset as ds
from pixelmill import transforms as T
from pixelmill.chains import decoded, fitted, in_corners, mapped, on_cpu
from pixelmill.colours import BYTES, black_and_white, rgb_bytes
from pixelmill.drawing import Tile, grid, tile, with_annotations
from pixelmill.inputs import PathLike, open_data, open_pipeline
from pixelmill.labels import class_names
from pixelmill.sheets import (
    apart,
    described,
    frames_of,
    heading_of,
    in_rows,
    save_sheet,
    sheet_file,
    spread,
)
from pixelmill.transforms.codecs.files import ENCODED_TYPES
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.params import PositiveInt, argument
from pixelmill.units import changed_ends, unit_changes

_STEPS_IN_A_ROW, _SIDE = 5, 200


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
    """Draw what a pipeline makes of some samples: each source beside several draws.

    Normalisation is undone, and annotations are drawn.

    Args:
        pipeline: A pipeline or op, or the path of a saved one.
        data: A dataset, or a path that the `pixelmill` command takes.
        output: A .png, .jpg or .webp file to save the picture in.
        samples: How many samples to draw, one in each row.
        draws: How many results of a random pipeline to draw for each sample.
        steps: Whether to draw the first sample after each op instead.
        seed: Chooses the draws.
        force: Whether to replace `output` if it exists.

    Returns:
        A Pillow image, which a notebook shows.

    Example:
        >>> train = T.Pipeline([T.Decode(), T.RandomResizedCrop(64), T.RandAugment()])
        >>> picture = pixelmill.preview(train, "photos", samples=2)
    """
    samples = argument("preview", "samples", samples, PositiveInt)
    draws = argument("preview", "draws", draws, PositiveInt)
    target, chain = sheet_file("preview", output, force), open_pipeline(pipeline)
    source = fitted(spread("preview", open_data(data), samples, seed), chain)
    ops = [op for op, _ in chain.walk_steps(source.sample_schema)]
    sheet = _Sheet(source, chain, ops, seed, samples).draw(steps, draws)
    if target:
        save_sheet("preview", sheet, target)
    return sheet


@dataclass
class _Sheet:
    """The first `count` samples of `source`, on their way through `ops`, the steps of `chain`."""

    source: ds.Dataset
    chain: T.Pipeline
    ops: list[T.Operation]
    seed: int
    count: int

    def draw(self, steps: bool, draws: int) -> Image.Image:
        originals = self._tiles(self._decoded, [], 0, "")
        if steps:
            tiles = originals[0]
            for done, op in enumerate(self.ops, 1):
                # Draws are keyed by an op's number, so the start of a chain draws as it all does.
                start = [*self.ops[:done], *_reading_colours(self.ops[done:])]
                tiles += self._tiles(self.source, start, 0, op.name)[0]
            return in_rows(tiles, _STEPS_IN_A_ROW, _SIDE)
        titles = [f"draw {n + 1}" for n in range(draws)] if self.chain.is_random else ["result"]
        results = [self._tiles(self.source, self.ops, n, title) for n, title in enumerate(titles)]
        rows = zip(originals, *results, strict=True)
        return grid([[one for cell in row for one in cell] for row in rows], _SIDE)

    @cached_property
    def _decoded(self) -> ds.Dataset:
        decode: T.Operation
        decode = next((op for op in self.ops if isinstance(op, T.Decode)), T.Decode())
        if remaps := _reading_colours(self.ops):
            decode = replace(self.chain, ops=[decode, *remaps])
        data = decoded(self.source, decode)
        first = next(self._samples(data, 0))  # with no spec, only a sample tells of files
        files = any(
            isinstance(first[n], ENCODED_TYPES) for n in data.sample_schema.roles.framing(first)
        )
        return data.map(decode) if files else data

    @cached_property
    def _names(self) -> dict[Any, str]:
        return class_names(self.source)

    @cached_property
    def _ends(self) -> list[Any]:
        """The values that stand for black and white in each source."""
        ends = []
        for sample in self._samples(self._decoded, 0):
            images = self._decoded.sample_schema.roles.named(sample, "image")
            pixels = np.asarray(sample[images[0]]) if images else BYTES
            ends.append(black_and_white(pixels) if pixels.dtype.kind in "buif" else BYTES)
        return ends

    def _samples(self, data: ds.Dataset, epoch: int) -> Iterator[dict[str, Any]]:
        fixed = data.at_epoch(epoch, self.seed)
        rows = ({name: on_cpu(value) for name, value in row.items()} for row in fixed)
        if data.full_batch_size:
            rows = (one for row in rows for one in apart(row, len(next(iter(row.values())))))
        return islice(rows, self.count)

    def _in_corners(self, data: ds.Dataset) -> ds.Dataset:
        """Return `data` with its boxes as corners in pixels."""
        convert = T.ConvertBoundingBoxFormat
        first = next((op for op in self.ops if isinstance(op, convert)), None)
        if first is None or data.sample_schema.roles.box_format:
            return in_corners(data)
        # Until a step says, they are as the first is told.
        return data.map(replace(first, format="xyxy", normalized=False))

    def _tiles(
        self, data: ds.Dataset, ops: list[T.Operation], epoch: int, title: str
    ) -> list[list[Tile]]:
        """Return for each sample a tile of each image that `ops` make of it."""
        part = replace(self.chain, ops=ops)
        result = self._in_corners(mapped(data, part))
        rows = []
        for sample, ends in zip(self._samples(result, epoch), self._ends, strict=True):
            row, shown = [], with_annotations(sample, result.sample_schema.roles)
            for name in result.sample_schema.roles.subjects(sample):
                pixels = np.asarray(sample[name])
                layout = result.spec.get(name, T.Spec(None, None)).layout
                heading, detail = heading_of(sample, name, title), described(pixels)
                for frame in frames_of(name, pixels, layout):
                    rgb = _colours(frame, ends, unit_changes(part, name))
                    row.append(tile(rgb, shown, self._names, _SIDE, heading, detail))
            rows.append(row)
        return rows


def _reading_colours(ops: list[T.Operation]) -> list[T.RemapMask]:
    """Return the op, if any, without which `Decode` refuses a mask in colours."""
    return [op for op in ops if isinstance(op, T.RemapMask) and op.first_steps][:1]


def _colours(pixels: Any, source_ends: Any, changes: list[Any]) -> Any:
    """Return an HWC image as RGB bytes, on the scale of its source."""
    if pixels.dtype == np.uint8:
        return rgb_bytes(pixels, BYTES)
    ends = changed_ends(source_ends, pixels.shape[2], changes)
    if ends is None or ends.dtype != pixels.dtype:  # an op that is not known here changed the units
        ends = black_and_white(pixels)
    return rgb_bytes(pixels, ends)

"""Cutting a large image into tiles, for models whose encoder takes one fixed size."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, replace
from typing import Any, Literal

import numpy as np

from pixelmill.transforms.backends import cpu
from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.moves import (
    Interpolation,
    Move,
    PassOrder,
    Scale,
    Window,
    size_after,
)
from pixelmill.transforms.core.params import Pair, PositiveInt, Size, Some
from pixelmill.transforms.core.rng import NO_DRAWS, Rng
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Spec
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.ops.bases.choice import on_behalf
from pixelmill.transforms.ops.bases.cutting import Cutting
from pixelmill.transforms.ops.bases.geometric import GeometricOp, height_and_width
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.program.images import Images

Sides = tuple[int, int]
# Moves of the whole image, and the windows that are then taken from it, row by row.
Cut = tuple[Sequence[Move], Sequence[Window]]

_SEPARATE = "stacks several pieces of an image"


class Tiling(Cutting):
    """Stacks the pieces that `_cuts` lists, each after the ops in the field `each`."""

    each: Sequence[GeometricOp]

    def validate(self) -> None:
        if any(op.is_random for op in self.each):
            self._refuse("each", "ops that draw nothing, such as Resize and CenterCrop")

    def _cuts(self, height: int, width: int) -> tuple[Sides, Sequence[Cut]]:
        """Return the number of tiles down and across, and the ways in which to cut them."""
        raise NotImplementedError

    def _usual_size(self) -> tuple[int | None, int | None]:
        """Return what is known of a piece's size, before `each`, for any image."""
        return None, None

    def count_pieces(self, height: int, width: int) -> int:
        return sum(len(windows) for _, windows in self._cuts(height, width)[1])

    def stacked_size(self, height: int, width: int) -> Sides:
        """Return the size that an image's pieces would have, one below the other."""
        rows, columns = self._common_size(self._cuts(height, width)[1])
        return self.count_pieces(height, width) * rows, columns

    def _finish(self, window: Window) -> list[Move]:
        moves: list[Move] = [window]
        for op in self.each:
            moves += op.moves(*size_after(moves, 0, 0), NO_DRAWS)
        return moves

    def _common_size(self, cuts: Sequence[Cut]) -> Sides:
        one_of_each = {window[2:4]: window for _, windows in cuts for window in windows}
        sizes = {size_after(self._finish(window), 0, 0) for window in one_of_each.values()}
        if len(sizes) > 1:
            raise SpecError(
                f"its pieces have the sizes {sorted(sizes)}, and cannot be stacked. Resize the "
                "image to whole tiles first, or pass each=[Resize((height, width))]."
            )
        return sizes.pop()

    def _infer_columns(self, schema: Schema) -> Schema:
        schema.refuse_annotations(_SEPARATE)
        name, image = self._image_spec(schema)
        count, (height, width) = None, self._usual_size()
        piece = image.replace(height=height, width=width)
        with on_behalf():
            for op in self.each:
                piece = op.infer(piece)
        if image.height and image.width:
            count = self.count_pieces(image.height, image.width)
            height, width = self._common_size(self._cuts(image.height, image.width)[1])
            piece = piece.replace(height=height, width=width)
        made = {name: piece.replace(shape=(count, *(piece.shape or ()))), "grid": Spec((2,), "i8")}
        columns = self._replaced(schema.columns, name, made)
        return replace(schema, columns=columns, roles=schema.roles.batched({name: "concatenate"}))

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        if found := sorted(batch.roles.spatial.intersection(batch.columns)):
            raise SpecError(f"{_SEPARATE}, so {found} would no longer fit. Leave them out.")
        name, image = self._image(batch)
        grid, cuts = self._cuts(image.height, image.width)
        size, count = self._common_size(cuts), sum(len(windows) for _, windows in cuts)
        batch.roles.check_growth((count, *size, image.channels), math.prod(image.shape))
        pieces = []
        for moves, windows in cuts:
            whole = _moved(image, moves)
            batch.roles.check_growth(whole.shape, math.prod(image.shape))
            pieces += [_moved(whole, self._finish(window)) for window in windows]
        # One job, so that the file is decoded once and each canvas is made once.
        out = np.empty((count, *pieces[0].shape), image.dtype)
        cpu.Job([cpu.Target(piece, out, row) for row, piece in enumerate(pieces)]).run()
        made = {name: Images.of(out, image.layout, owned=True), "grid": np.array([grid], np.int64)}
        batch.columns = self._replaced(batch.columns, name, made)
        batch.roles = batch.roles.batched({name: "concatenate"})


def _moved(image: Images, moves: Sequence[Move]) -> Images:
    image = image.fork()
    for move in moves:
        image.move(move)
    return image


def windows_over(canvas: Sides, tile: Sides) -> tuple[Sides, list[Window]]:
    """Return the grid that covers a canvas, and its windows. Those at the far edges may be cut."""
    tops, lefts = range(0, canvas[0], tile[0]), range(0, canvas[1], tile[1])
    return (len(tops), len(lefts)), [
        Window(top, left, min(tile[0], canvas[0] - top), min(tile[1], canvas[1] - left))
        for top in tops
        for left in lefts
    ]


@register("CutTiles")
class CutTiles(Tiling):
    """Cut the image into tiles, row by row, and stack them on a new first axis.

    This adds the column `grid`, the number of tiles down and across. A batch has the tiles of all
    its images concatenated. A sample with boxes, masks or keypoints is refused.

    Args:
        size: The side of a tile in pixels, or its (height, width).
        canvases: A list of (height, width) sizes. The image is first resized to one of them.
            Without it, the image is cut at its own size.
        fit: How a canvas is chosen and filled. "stretch" takes the grid nearest in aspect ratio,
            as for InternVL; in a tie, the later canvas wins if the image has over half its area.
            "pad" takes the canvas that keeps the most pixels and then wastes the fewest, and
            centres the image on black, as for LLaVA-NeXT.
        thumbnail: Add the whole image, resized to `size`, as the "first" or "last" tile.
        thumbnail_size: The thumbnail's size before `each`, if that is not `size`.
        always_thumbnail: Add the thumbnail even when there is only one tile.
        each: Geometric ops, without random draws, to run on every tile and on the thumbnail.
        interpolation: The filter, as for `Resize`.
        pass_order: Which side is resized first, as for `Resize`.

    Example:
        >>> cut = T.CutTiles(448, [(448, 896), (896, 448)], thumbnail="last")
        >>> cut(np.zeros((375, 700, 3), np.uint8))["image"].shape
        (3, 448, 448, 3)
    """

    size: Size
    canvases: Some[Pair[PositiveInt]] | None = None
    _: KW_ONLY
    fit: Literal["stretch", "pad"] = "stretch"
    thumbnail: Literal["first", "last"] | None = None
    thumbnail_size: Size | None = None
    always_thumbnail: bool = False
    each: Sequence[GeometricOp] = ()
    interpolation: Interpolation = "bilinear"
    pass_order: PassOrder = "auto"

    def validate(self) -> None:
        super().validate()
        if not self.thumbnail and (self.thumbnail_size or self.always_thumbnail):
            self._refuse("thumbnail", "'first' or 'last', since another field describes it")
        if self.fit == "pad" and not self.canvases:
            self._refuse("canvases", "given with fit='pad'")
        rows, columns = height_and_width(self.size)
        if not self.each and any(h % rows or w % columns for h, w in self.canvases or ()):
            self._refuse("canvases", f"sizes in pixels that are multiples of {(rows, columns)}")

    def _usual_size(self) -> tuple[int | None, int | None]:
        return height_and_width(self.size) if self.canvases and not self.each else (None, None)

    def _cuts(self, height: int, width: int) -> tuple[Sides, Sequence[Cut]]:
        moves: list[Move] = []
        if self.canvases:
            moves = (self._padded if self.fit == "pad" else self._stretched)(height, width)
        grid, windows = windows_over(size_after(moves, height, width), height_and_width(self.size))
        cuts: list[Cut] = [(moves, windows)]
        if self.thumbnail and (len(windows) > 1 or self.always_thumbnail):
            size = height_and_width(self.thumbnail_size or self.size)
            cuts.insert(self.thumbnail == "last", ([self._scale(*size)], [Window(0, 0, *size)]))
        return grid, cuts

    def _scale(self, height: int, width: int) -> Scale:
        return Scale(height, width, self.interpolation, pass_order=self.pass_order)

    def _stretched(self, height: int, width: int) -> list[Move]:
        best, least, tile = (0, 0), math.inf, height_and_width(self.size)
        for rows, columns in self.canvases or ():
            gap = abs(width / height - (columns / tile[1]) / (rows / tile[0]))
            if gap < least or (gap == least and 2 * height * width > rows * columns):
                best, least = (rows, columns), gap
        return [self._scale(*best)]

    def _padded(self, height: int, width: int) -> list[Move]:
        def merit(canvas: Any) -> tuple[int, int]:
            factor = min(canvas[0] / height, canvas[1] / width)
            kept = min(int(height * factor) * int(width * factor), height * width)
            return kept, kept - canvas[0] * canvas[1]

        rows, columns = max(self.canvases or (), key=merit)
        down, across = rows / height, columns / width
        if across < down:
            scale = self._scale(min(math.ceil(height * across), rows), columns)
        else:
            scale = self._scale(rows, min(math.ceil(width * down), columns))
        top, left = (rows - scale.height) // 2, (columns - scale.width) // 2
        return [scale, Window(-top, -left, rows, columns)]

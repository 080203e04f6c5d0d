"""Ops that move pixels."""

import inspect
from collections.abc import Collection, Sequence
from typing import Any, ClassVar

from pixelmill.transforms.backends.annotations import annotation_specs, trail
from pixelmill.transforms.backends.annotations.coordinates import Moved
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.moves import Displace, Flip, Move, checked, size_after
from pixelmill.transforms.core.rng import NO_DRAWS, Rng
from pixelmill.transforms.core.roles import Roles
from pixelmill.transforms.core.rowwise import PerRow, is_vectorized, require
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Spec
from pixelmill.transforms.engine import annotations
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.computing import add_move
from pixelmill.transforms.engine.stitching import note_moved_tiles
from pixelmill.transforms.ops.bases.operation import Operation, is_ours
from pixelmill.transforms.program.images import Images, fill_values

Size = tuple[int | None, int | None]
_SIZELESS = (Flip, Displace)
_SIZE_AND_RNG = ("self", "height", "width", "rng")
_TOO_LARGE = (
    "would turn a {} x {} image into {} x {}, beyond the limit of {:,} pixels. Bound its long "
    "side, as with max_size, or raise Pipeline(max_pixels=)."
)
_UNEQUAL = (
    "the images of a sample move together, so they must have one size; got {} x {} and {} x {}"
)


class GeometricOp(Operation):
    """An op that is a list of moves. Write `moves`; shapes, annotations and fusion follow.

    Example:
        >>> @T.register("myproject.CropToFirstBox")
        ... class CropToFirstBox(T.GeometricOp):
        ...     def moves(self, height, width, rng, *, boxes):
        ...         x0, y0, x1, y1 = boxes[0].round().astype(int)
        ...         return [T.Window(y0, x0, y1 - y0, x1 - x0)]
    """

    _drawing_method = "moves"
    needs_pixels = False

    # Set it if `moves` also works when each draw is an array, with an entry for each image of a
    # batch. Images of one size are then planned a batch at a time.
    draws_arrays: ClassVar[bool] = False

    def moves(self, height: int, width: int, rng: Rng) -> Sequence[Move]:
        """Return the moves for an image of this size, or raise `SpecError` if it has none.

        Add keyword-only parameters, as in `*, boxes, mask=None`, to get copies of those columns
        as they stand at this step. One with a default may be absent. `**columns` gets all but the
        images.
        """
        raise NotImplementedError(f"{self.name} must define moves(self, height, width, rng)")

    def output_size(self, height: int | None, width: int | None) -> Size:
        """Return what is known of the output's height and width without a draw."""
        if height is None or width is None or self.is_random or self._asked:
            return None, None
        return size_after(self._moves(height, width, NO_DRAWS), height, width)

    @cached_property
    def may_warp(self) -> bool:  # type: ignore[override]
        """Whether some draw gives a `Warp`. By default: whether the code of `moves` names one."""
        return "Warp" in getattr(getattr(self.moves, "__code__", None), "co_names", ())

    def output_spec(self, spec: Spec) -> Spec:
        spec = spec.as_image()
        fill_values(getattr(self, "fill", None) or 0, spec.dtype or float, spec.channels)
        height, width = self.output_size(spec.height, spec.width)
        if spec.height and spec.width and not (self.is_random or self._asked):
            self._moves(spec.height, spec.width, NO_DRAWS)  # it may refuse this size
        return spec.replace(height=height, width=width)

    def _moves(self, height: int, width: int, rng: Rng, /, **columns: Any) -> Sequence[Move]:
        moves = self.moves(height, width, rng, **columns)
        return moves if self._is_ours else checked(self.name, moves)

    @cached_property
    def _asked(self) -> list[inspect.Parameter]:
        """The parameters by which `moves` asks for columns."""
        parameters = inspect.signature(self.moves).parameters.values()
        return [p for p in parameters if p.kind is p.KEYWORD_ONLY or str(p).startswith("**columns")]

    def _asked_among(self, columns: Collection[str], roles: Roles) -> dict[str, str]:
        """Return the column for each parameter: that of its name or, failing that, of its role."""
        found: dict[str, str] = {}
        for asked in self._asked:
            name = asked.name
            if asked.kind is asked.VAR_KEYWORD:
                others = set(columns) - {*roles.named(columns, "image"), *_SIZE_AND_RNG}
                found |= {other: other for other in columns if other in others}
            elif matches := [name] if name in columns else roles.named(columns, name):
                found[name] = matches[0]
            elif asked.default is asked.empty:
                raise SpecError(f"needs the column {name!r}, but there are only {list(columns)}")
        return found

    @cached_property
    def _is_ours(self) -> bool:
        return is_ours(self.moves)

    @cached_property
    def _moves_rows(self) -> bool:
        """Whether `moves` takes per-row sizes and draws."""
        return is_vectorized(self.moves)

    @cached_property
    def _draws_arrays(self) -> bool:
        """Whether `draws_arrays` was said of this `moves`, and not of one that it overrides."""
        said = (vars(cls) for cls in type(self).__mro__)
        latest = next(own for own in said if "moves" in own or "draws_arrays" in own)
        return bool(latest.get("draws_arrays"))

    def _infer_columns(self, schema: Schema) -> Schema:
        roles = schema.roles
        if not schema.partial:
            self._asked_among(schema.columns, roles)
        framing = roles.framing(schema.columns)
        images = {
            name: self.infer(schema.columns[name]) for name in framing if name not in roles.spatial
        }
        before = annotation_specs.frame(schema, framing[0])
        after = images.get(framing[0]) or self.infer(before)
        return annotation_specs.moved(schema, before, after).update(images)

    def split_batch(self, batch: Batch) -> list[Batch] | None:
        if self._asked:
            return batch.each_row()
        if self._moves_rows:
            return None
        if self._draws_arrays or not self.is_random:
            _, height, width = annotations.frame(batch)
            if type(height) is type(width) is int:
                return None
        return batch.each_row()

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        images, height, width = annotations.frame(batch)
        for column in images if self.loses_geometry else ():
            column.check_size()  # before offsets are drawn for each pixel
        asked = self._asked_among(batch.columns, batch.roles)
        columns = {key: annotations.as_it_stands(batch, name) for key, name in asked.items()}
        moves = self._moves(height, width, rng, **columns)
        move_batch(batch, images, Moved(self.name, moves, height, width))


def move_batch(batch: Batch, columns: Sequence[Images], step: Moved, where: PerRow = True) -> None:
    """Apply a step's moves to a batch's images, `columns`, and to all that follows them."""
    _, moves, height, width = step
    limit = batch.roles.max_pixels
    for move in moves:
        if not isinstance(move, _SIZELESS):
            size = move.height, move.width
            require(size[0] * size[1] <= limit, _TOO_LARGE, height, width, *size, limit)
    for images in columns:
        if images.height is not height or images.width is not width:
            same = (images.height == height) & (images.width == width)
            require(same, _UNEQUAL, height, width, images.height, images.width)
        for move in moves:
            add_move(images, move, where)
    if not batch.roles.spatial.isdisjoint(batch.columns):
        annotations.follow(batch, step, len(columns[0].frames) if columns else 0, where)
    batch.trail = trail.moved(batch.trail, batch.slots, step, where)
    if "tile_moved" in batch.columns:
        note_moved_tiles(batch, step, where)
    if batch.history is not None:
        batch.history.append(step)


def height_and_width(size: int | Sequence[int]) -> tuple[int, int]:
    """Return a `size` parameter as two numbers. One number means a square."""
    return (size, size) if isinstance(size, int) else (size[0], size[-1])

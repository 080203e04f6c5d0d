"""Makes a batch's masks, boxes and keypoints follow its images, and keeps each instance whole.

The instances of all rows are worked on as one array. In a batch of several rows they are `Ragged`,
and in one of one row they may be anything that a user gave.
"""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from pixelmill.transforms import kernels
from pixelmill.transforms.backends import cpu
from pixelmill.transforms.backends.annotations import (
    annotation_specs,
    coordinates,
    outlines,
    rotated,
)
from pixelmill.transforms.backends.annotations.coordinates import Moved
from pixelmill.transforms.codecs import is_pillow
from pixelmill.transforms.codecs.files import ENCODED_TYPES
from pixelmill.transforms.codecs.mask import AS_STORED, decode_mask
from pixelmill.transforms.core import rowwise
from pixelmill.transforms.core.errors import SpecError, brief, mark_row, warn
from pixelmill.transforms.core.moves import Displace, Flip, Move, Scale, Warp, Window
from pixelmill.transforms.core.polygons import Polygons
from pixelmill.transforms.core.roles import COORDINATES, PER_INSTANCE
from pixelmill.transforms.core.rowwise import PerRow
from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.columns import Ragged, finish
from pixelmill.transforms.engine.computing import add_move, like
from pixelmill.transforms.program.images import Images

Size = tuple[PerRow, PerRow]


def frame(batch: Batch) -> tuple[list[Images], PerRow, PerRow]:
    """Return a batch's images, and the height and width that its coordinates refer to."""
    roles = batch.roles
    annotated = not roles.spatial.isdisjoint(batch.columns)
    names = roles.framing(batch.columns) if annotated else batch.subjects()
    if names[0] not in roles.spatial:
        images = list(map(batch.images, names))
        return images, images[0].height, images[0].width
    mask = masks_of(batch, names[0], None, 0)
    height, width = (mask.height, mask.width) if mask else batch.first(names[0]).shape[1:]
    return [], height, width


def follow(batch: Batch, step: Moved, frames: int, where: PerRow = True) -> None:
    """Move every annotation as `step` moved images that have `frames` axes in front.

    Only the column `mask` and its like can follow in some rows alone, which `where` then gives.
    """
    roles, columns = batch.roles, batch.columns
    if roles.boxes(columns):
        _follow_boxes(batch, step)
    for number, name in enumerate(roles.named(columns, "rotated_boxes")):
        boxes = rotated_boxes_of(batch, name)
        values, left = rotated.follow_rotated(boxes.values, step, boxes.owners)
        put_instances(batch, name, Ragged(values.astype(np.float32), boxes.counts))
        if not (number or roles.keeps_rows):
            require_counts(batch, name, boxes.counts)
            keep(batch, boxes, left)
    for name in roles.named(columns, "polygons"):
        shapes = polygons_of(batch, name)
        polygons = outlines.follow_polygons(shapes.values, step, shapes.owners)
        put_instances(batch, name, Ragged(polygons, shapes.counts))
    for name in roles.named(columns, "keypoints"):
        points = instances(batch, name, "keypoints")
        pairs, unknown = roles.pairs_among(points.values.shape[1])
        moved = move_keypoints(name, points, step, pairs, hide=True)
        if unknown and points.values[:, unknown].any() and np.any(coordinates.mirrors(step)):
            _warn_of_sides(name, step, unknown if pairs else [])
        put_instances(batch, name, Ragged(moved, points.counts))
    for name in roles.named(columns, "mask", "masks"):
        masks = masks_of(batch, name, (step.height, step.width), frames)
        if masks is None:
            batch.put(name, np.zeros((0, *step.size_after), batch.first(name).dtype))
            continue
        fill = roles.fill_of(name)
        annotation_specs.check_mask_fill(name, fill or 0, masks.dtype)
        for move in step.moves:
            # An op that is mapped over a mask alone has its `fill` for that mask.
            own = getattr(move, "fill", 0) if name in roles.chosen else 0
            add_move(masks, for_masks(move, own or fill), where)


def _warn_of_sides(name: str, step: Moved, some: list[int]) -> None:
    which = f"the points {brief(some)}" if some else "its points"
    warn(
        f"{step.name} mirrors {name!r}, but it is not known which of {which} are left and right "
        "of a pair, so they do not change places. List all the pairs in "
        "Pipeline(ops, flip_pairs=[(1, 2), ...]), or pass flip_pairs=[] if there are none."
    )


def for_masks(move: Move, fill: Any) -> Move:
    """Return a move that makes no new values. `fill` is None for the masks of instances.

    Padding that mirrors the image mirrors its classes too, but makes no instances: they would
    have no box.
    """
    if isinstance(move, Flip):
        return move
    if isinstance(move, Scale):
        return Scale(move.height, move.width, "nearest-exact")
    if isinstance(move, Window):
        return Window(*move[:4]) if fill is None else move._replace(fill=fill)
    border = "constant" if fill is None else move.padding_mode
    if isinstance(move, Warp):
        return Warp(move.matrix, move.height, move.width, "nearest", fill or 0, border)
    return Displace(move.offsets, "nearest", fill or 0, border)


def masks_of(batch: Batch, name: str, size: Size | None, frames: int) -> Images | None:
    """Return a column of masks as images, checked against `size`, or None if it holds none."""
    masks, role = batch.first(name), batch.roles.of[name]
    if is_pillow(masks):
        masks = _opened(batch, name)
    if not (isinstance(masks, Images) and masks.declared):
        if isinstance(masks, Images) and batch.count > 1:
            arrays = [finish(masks.take(row)) for row in range(batch.count)]
            masks, batch.columns[name] = arrays[0], arrays
        array = as_array(name, masks)
        annotation_specs.check_shape(name, role, array.shape)
        if role == "masks" and not len(array):
            dtype = np.uint8 if isinstance(masks, list | tuple) else array.dtype
            batch.put(name, np.zeros((0, *(size or array.shape[1:])), dtype))
            return None
        if not array.size:
            raise SpecError(f"{name!r} has no pixels: its shape is {array.shape}")
        if batch.count == 1:
            batch.put(name, array)
        masks = batch.wrap(name, annotation_specs.mask_layout(role, array.ndim, frames))
    else:
        annotation_specs.check_shape(name, role, masks.shape)
    if size and not rowwise.all_rows(same := (size[0] == masks.height) & (size[1] == masks.width)):
        row = int(np.argmin(same))
        sides = [rowwise.select(side, row) for side in (masks.height, masks.width, *size)]
        try:
            annotation_specs.check_size(name, sides[:2], sides[2:])
        except SpecError as error:
            raise mark_row(error, row) from None
    batch.columns[name] = masks
    return masks


def _opened(batch: Batch, name: str) -> Images:
    """Return a lone sample's Pillow image as it stands."""
    if name in batch.roles.in_colours:
        colours = decode_mask(batch.first(name), AS_STORED, colours=True)
        batch.put(name, Images.of(colours, "HWC", owned=True))
    return batch.images(name)


def instances(batch: Batch, name: str, role: str) -> Ragged:
    """Return a column of boxes or keypoints, with a new float64 array of the right shape."""
    column = batch.columns[name]
    if type(column) is not Ragged:
        values = numbers(name, role, batch.first(name))
        return Ragged(values, np.array([len(values)]))
    try:
        return Ragged(numbers(name, role, column.values), column.counts)
    except SpecError:  # to show a row's own shape
        row = int(column.counts.argmax())
        numbers(name, role, column.arrays()[row])
        raise


def polygons_of(batch: Batch, name: str) -> Ragged:
    """Return a column of polygons, packed."""
    column = batch.columns[name]
    if type(column) is Ragged:
        return column
    polygons = Polygons.of(name, batch.first(name))
    return Ragged(polygons, np.array([len(polygons)]))


def rotated_boxes_of(batch: Batch, name: str) -> Ragged:
    """Return a column of rotated boxes, as a new float64 array, once they are seen to be sound."""
    # torchvision's BoundingBoxes say their own format.
    order = getattr(getattr(batch.first(name), "format", None), "name", "CXCYWHR")
    if order != "CXCYWHR":
        raise SpecError(f"needs {name!r} in torchvision's format CXCYWHR, but they are {order}")
    boxes = instances(batch, name, "rotated_boxes")
    sound = np.isfinite(boxes.values).all(1) & (boxes.values[:, 2:4] >= 0).all(1)
    if not sound.all():
        error = SpecError(
            f"{name!r} holds {boxes.values[sound.argmin()].tolist()}, which is not centre x, "
            "centre y, width, height and degrees, with sides of 0 or more"
        )
        raise mark_row(error, boxes.owners.item(sound.argmin()))
    return boxes


def as_it_stands(batch: Batch, name: str) -> Any:
    """Return a copy of a lone sample's column, in the form that geometric ops leave it in."""
    role, value = batch.roles.of.get(name), batch.first(name)
    if role == "polygons":
        return Polygons.of(name, value).for_apply()
    if role in COORDINATES:
        return numbers(name, role, value).astype(np.float32)
    if is_pillow(value):
        value = _opened(batch, name)
    if type(value) is Images and not value.draft:
        cpu.settle(value)  # so that the steps that follow do not compute it again
    if role in ("mask", "masks") and not isinstance(value, ENCODED_TYPES):
        return np.array(as_array(name, value))
    return copy.deepcopy(finish(value))


def put_instances(batch: Batch, name: str, column: Ragged) -> None:
    """Set a column that has an entry for each instance."""
    batch.columns[name] = column if batch.count > 1 else [column.values]


def numbers(name: str, role: str, value: Any) -> Array:
    """Return boxes or keypoints as a new float64 array of the right shape."""
    array = as_array(name, value)
    annotation_specs.check_shape(name, role, array.shape)
    if not len(array):
        points = array.shape[1] if array.ndim == 3 else 0
        return np.zeros({"boxes": (0, 4), "rotated_boxes": (0, 5)}.get(role, (0, points, 3)))
    return array.astype(np.float64, order="C")


def as_array(name: str, value: Any) -> Array:
    """Return an annotation, which may be a list or a tensor, as an array of numbers."""
    if isinstance(value, ENCODED_TYPES):
        raise SpecError(f"needs {name!r} as numbers, but it is not decoded. Put Decode() first.")
    try:
        array = finish(value) if isinstance(value, Images) else np.asarray(value)
    except ValueError:
        raise SpecError(
            f"the entries of {name!r} must have one shape; got {brief(value)}"
        ) from None
    except (TypeError, RuntimeError) as error:  # a tensor on a device, with a gradient, or bfloat16
        raise SpecError(f"cannot read {name!r} as an array: {error}") from None
    if array.dtype.kind not in "buif":
        raise SpecError(f"{name!r} must be an array of numbers; got {brief(value)}")
    return array


def move_keypoints(
    name: str, column: Ragged, step: Moved, pairs: Sequence[Sequence[int]] | None, *, hide: bool
) -> Array:
    """Return (N, K, 2 or more) points moved. With `hide`, those that leave become invisible."""
    points, instance_owners = column.values.astype(np.float64), column.owners
    # COCO writes a point that nobody labelled as three zeros, which is no place.
    placed = np.isfinite(points[..., :2]).all(-1) & (points.any(-1) | (points.shape[-1] < 3))
    moving, owners = points[placed], instance_owners[placed.nonzero()[0]]
    for move, before, after in step.each():
        moving[:, :2] = places = coordinates.move_points(moving[:, :2], move, *before, owners)
        if hide:
            limits = coordinates.for_points(rowwise.table(after[::-1]), owners, places)
            # The slack keeps a point on the edge from being lost to rounding.
            moving[((places < -1e-6) | (places - 1e-6 > limits)).any(1), 2] = 0
    points[placed] = moving
    if pairs and len(points):
        left, right = np.transpose(pairs)
        if (highest := max(*left, *right)) >= points.shape[1]:
            error = SpecError(
                f"flip_pairs names keypoint {highest}, but {name!r} has only {points.shape[1]} "
                "for each instance. They count from 0."
            )
            raise mark_row(error, instance_owners.item(0))
        swapped = points.copy()
        swapped[:, left], swapped[:, right] = points[:, right], points[:, left]
        mirrored = rowwise.select(coordinates.mirrors(step), instance_owners)
        points = np.where(np.reshape(mirrored, (-1, 1, 1)), swapped, points)
    return np.asarray(points.astype(np.float32, order="C"))


def keypoints_along(
    value: Any, way: Sequence[Moved], pairs: Sequence[Sequence[int]] | None
) -> Array:
    """Return one image's predicted (N, K, 2 or more) points after some steps. None is hidden."""
    points = as_array("keypoints", value).astype(np.float64)
    if points.size and (points.ndim != 3 or points.shape[2] < 2):
        raise SpecError(f"'keypoints' must have the shape (N, K, 2 or more); got {points.shape}")
    for step in way if points.size else ():
        column = Ragged(points, np.array([len(points)]))
        points = move_keypoints("keypoints", column, step, pairs, hide=False)
    return points.astype(np.float32, order="C")


def shapes_along(role: str, value: Any, way: Sequence[Moved]) -> Any:
    """Return one image's predicted polygons or rotated boxes after some steps. None is dropped."""
    shapes = Polygons.of(role, value) if role == "polygons" else numbers(role, role, value)
    owners = np.zeros(len(shapes), np.int64)
    for step in way:
        if isinstance(shapes, Polygons):
            shapes = outlines.follow_polygons(shapes, step, owners)
        else:
            shapes = rotated.follow_rotated(shapes, step, owners)[0]
    return shapes.tolist() if isinstance(shapes, Polygons) else shapes.astype(np.float32)


def read_boxes(batch: Batch) -> Ragged:
    """Return the boxes that decide which instances stay, once the other columns are seen to fit."""
    roles, columns = batch.roles, batch.columns
    names = roles.boxes(columns)
    if not names:
        raise SpecError(no_boxes(list(columns)))
    annotation_specs.check_corners(roles)
    # torchvision's BoundingBoxes say their own format.
    given = columns[names[0]][0] if batch.count == 1 and type(columns[names[0]]) is list else None
    if (order := getattr(getattr(given, "format", None), "name", "XYXY")) != "XYXY":
        raise SpecError(
            f"needs xyxy boxes, but {names[0]!r} are {order}. Start the chain with "
            f"ConvertBoundingBoxFormat('xyxy', old_format={order.lower()!r})."
        )
    boxes = instances(batch, names[0], "boxes")
    require_counts(batch, names[0], boxes.counts)
    return boxes


def require_counts(batch: Batch, leader: str, wanted: Array) -> None:
    """Raise `SpecError` unless every column of instances has as many in each row as `leader`."""
    message = "{!r} must have one entry for each of the {} in {!r}; got {}"
    for name in batch.roles.named(batch.columns, *PER_INSTANCE):
        if type(batch.columns[name]) is Ragged:
            if (counts := batch.columns[name].counts) is not wanted:
                rowwise.require(counts == wanted, message, name, wanted, leader, counts)
            continue
        value = batch.first(name)
        shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
        if not shape or shape[0] != wanted[0]:
            got = shape[0] if shape else brief(value)
            raise SpecError(message.format(name, wanted.item(0), leader, got))


def no_boxes(columns: list[str]) -> str:
    """Return the message for an op that needs boxes and gets none."""
    return (
        f"there is no 'boxes' column among {columns}. "
        "Declare another name with Pipeline(ops, roles={name: 'boxes'}), or make boxes "
        "from polygons, masks or rotated boxes with FitBoxes()."
    )


def visible_shares(batch: Batch, boxes: Ragged) -> Array:
    """Return the share of each box that clipping has spared so far; NaN if that has been lost."""
    unknown = np.nan if batch.roles.boxes_moved else 1.0
    if not batch.visible or len(batch.visible.values) != len(boxes.values):
        return np.full(len(boxes.values), unknown)
    known, shares = batch.visible.values[:, :4], batch.visible.values[:, 4]
    same = known == boxes.values.astype(np.float32)
    if same.all():
        return np.asarray(shares)
    owners = boxes.owners
    return np.where(np.isin(owners, owners[~same.all(1)]), unknown, shares)


def had_masks(batch: Batch, boxes: Ragged) -> Array:
    """Say which instances had a mask with pixels before any was cut away, as far as is known."""
    names, noted = batch.roles.named(batch.columns, "masks"), batch.visible
    if not names:
        return np.ones(len(boxes.values), bool)
    if noted and np.array_equal(noted.values[:, :4], boxes.values.astype(np.float32)):
        return np.asarray(noted.values[:, 5] > 0)
    # Polygons know this of themselves.
    if batch.count == 1 and not batch.roles.named(batch.columns, "polygons"):
        masks = batch.first(names[0])
        if type(masks) is Images:
            masks = cpu.pixels_of(masks)
        if isinstance(masks, np.ndarray | list | tuple) and len(masks) == len(boxes.values):
            return np.array([np.count_nonzero(as_array(names[0], one)) for one in masks], bool)
    return np.ones(len(boxes.values), bool)


def note_visible(batch: Batch, boxes: Ragged, shares: Any, masked: Array | None = None) -> None:
    """Record the boxes as an op leaves them, with the share of each that has been spared.

    `masked` is what `had_masks` said before the op changed the boxes.
    """
    values = np.empty((len(boxes.values), 6))
    values[:, :4], values[:, 4] = boxes.values, shares
    values[:, 5] = had_masks(batch, boxes) if masked is None else masked
    batch.visible = Ragged(values, boxes.counts)


def keep(batch: Batch, boxes: Ragged, wanted: Array) -> None:
    """Keep the instances for which `wanted` is true, in every column that has one entry each."""
    kept = wanted.nonzero()[0]
    if len(kept) == len(wanted):
        return
    if batch.roles.keeps_rows:
        zeroed = np.where(wanted[:, None], boxes.values, np.float32(0))
        put_instances(batch, batch.roles.boxes(batch.columns)[0], Ragged(zeroed, boxes.counts))
        return
    counts = np.bincount(boxes.owners[kept], minlength=batch.count)
    for name in batch.roles.named(batch.columns, *PER_INSTANCE):
        if type(column := batch.columns[name]) is Ragged:
            batch.columns[name] = Ragged(column.values[kept], counts)
        else:
            batch.put(name, _entries(name, batch.roles.of[name], batch.first(name), kept))
    if batch.visible and len(batch.visible.values) == len(wanted):
        batch.visible = Ragged(batch.visible.values[kept], counts)


def _entries(name: str, role: str, value: Any, kept: Array) -> Any:
    """Return some of one sample's instances."""
    if isinstance(value, Images):
        if not len(kept):
            return np.zeros((0, *value.shape[1:]), value.dtype)
        return like(value, finish(value)[kept])
    if role == "polygons":
        return Polygons.of(name, value)[kept]
    if role != "instance":
        return as_array(name, value)[kept]
    return [value[at] for at in kept] if isinstance(value, list | tuple) else value[kept]


def _follow_boxes(batch: Batch, step: Moved) -> None:
    first, *others = batch.roles.boxes(batch.columns)
    boxes = read_boxes(batch)
    shares, masked = visible_shares(batch, boxes), had_masks(batch, boxes)
    moved, spared = _move_and_clip(first, boxes, step)
    put_instances(batch, first, moved)
    note_visible(batch, moved, shares * spared, masked)
    for name in others:
        put_instances(batch, name, _move_and_clip(name, instances(batch, name, "boxes"), step)[0])
    batch.roles = batch.roles.with_moved_boxes
    keep(batch, moved, spared > 0)


def _move_and_clip(name: str, boxes: Ragged, step: Moved) -> tuple[Ragged, Array]:
    """Return the boxes after a step, and the share of each that it did not clip away."""
    owners = boxes.owners
    if (at := kernels.boxes.first_unsound(boxes.values)) >= 0:
        error = SpecError(
            f"{name}[{at - owners.searchsorted(owners[at])}] is {boxes.values[at].tolist()}, which "
            "is not x0, y0, x1, y1 with x0 <= x1 and y0 <= y1. If the boxes have another format, "
            "say so first, as in ConvertBoundingBoxFormat('xyxy', old_format='xywh')."
        )
        raise mark_row(error, owners.item(at))
    moved, spared = coordinates.follow_boxes(boxes.values, step, owners)
    return Ragged(moved, boxes.counts), spared

"""Takes a batch's predictions back to the source images, by the columns of `KeepGeometry`."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from pixelmill.transforms.backends.annotations import annotation_specs, coordinates, trail
from pixelmill.transforms.backends.annotations.coordinates import Converted, Moved
from pixelmill.transforms.core.errors import ParameterError, SpecError, brief, name_step, warn
from pixelmill.transforms.core.moves import Flip, Move, Scale, Warp, Window
from pixelmill.transforms.core.params import Count, Pair, argument
from pixelmill.transforms.core.roles import CORNERS, BoxFormat
from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.engine import annotations
from pixelmill.transforms.engine.columns import finish
from pixelmill.transforms.program.images import Images

Size = tuple[int, int]
BoxOrder = Literal["xyxy", "xywh", "cxcywh"]

_NAME = "map_back"
_COLUMNS = ("to_source", "source_size", "output_size")


class _View(NamedTuple):
    """How one output shows its source."""

    to_source: Array
    source: Size
    output: Size

    @property
    def way_back(self) -> Moved:
        return Moved(_NAME, [Warp(np.linalg.inv(self.to_source), *self.source)], *self.output)


def map_back(
    batch: Mapping[str, Any],
    *,
    boxes: Any = None,
    keypoints: Any = None,
    mask: Any = None,
    masks: Any = None,
    logits: Any = None,
    polygons: Any = None,
    rotated_boxes: Any = None,
    box_format: BoxOrder = "xyxy",
    normalized: bool = False,
    flip_pairs: Sequence[Sequence[int]] | None = None,
    mask_fill: float = 0,
) -> Any:
    """Take predictions for a batch back to its source images, and return a dict for each image.

    Each prediction is an array, a tensor or a list, with an entry for each image. Given one sample
    and its predictions, it returns one dict. The shapes below are those of one image's entry.

    Args:
        batch: A batch, or a sample, with the columns of `KeepGeometry`.
        boxes: (N, 4). They come back as xyxy in pixels, clipped to the source. None is dropped.
        keypoints: (N, K, 2 or more) in pixels, of which x and y move.
        mask: (H, W) class numbers, at the size of the image or of the padded batch.
        masks: (N, H, W), likewise. What the output did not show is 0.
        logits: (C, H, W) scores at any resolution, which are resampled bilinearly. Where they and
            the images are stacked, they cover the padded batch, and otherwise each its own image.
            What the output did not show is 0.
        polygons: For each instance, a list of (V, 2) arrays in pixels. They are clipped.
        rotated_boxes: (N, 5), as centre x, centre y, width, height and degrees, in pixels.
        box_format: The order of the numbers in `boxes`.
        normalized: Whether `boxes` are shares of the image's `output_size`, as DETR's are.
        flip_pairs: The keypoints that change places in a mirror image.
        mask_fill: The value of `mask` where the output did not show the source.

    Example:
        results = T.map_back(batch, boxes=output.pred_boxes, box_format="cxcywh", normalized=True)
    """
    given = {"boxes": boxes, "keypoints": keypoints, "mask": mask, "masks": masks, "logits": logits}
    given |= {"polygons": polygons, "rotated_boxes": rotated_boxes}
    given = {name: value for name, value in given.items() if value is not None}
    if not given:
        raise ParameterError(
            f"{_NAME}: pass boxes=, keypoints=, mask=, masks= or logits=, or polygons= or "
            "rotated_boxes="
        )
    order = argument(_NAME, "box_format", box_format, BoxOrder)
    form = BoxFormat(order, argument(_NAME, "normalized", normalized, bool))
    pairs = argument(_NAME, "flip_pairs", flip_pairs, Sequence[Pair[Count]] | None)
    fill = argument(_NAME, "mask_fill", mask_fill, int | float)

    def back(name: str, value: Array, view: _View, is_padded: bool) -> Any:
        if name in ("polygons", "rotated_boxes"):
            return annotations.shapes_along(name, value, [view.way_back])
        if name == "boxes":
            return _boxes(value, view, form)
        if name == "keypoints":
            return annotations.keypoints_along(value, [view.way_back], pairs)
        return _pixels(name, value, view, canvas, is_padded, fill if name == "mask" else 0)

    try:
        views, is_sample = _views(batch)
        canvas, images = _canvas(batch, views), model_input(batch)
        _warn_if_resized(batch.get("image"), canvas)
        if pairs is None:
            _warn_if_mirrored(given, views)
        results: list[dict[str, Array]] = [{} for _ in views]
        for name, values in given.items():
            rows = one_for_each(name, [values] if is_sample else values, len(views))
            sizes = {np.shape(row)[-2:] for row in rows if name == "logits"}
            is_padded = len(sizes) == 1 and not isinstance(images, list)
            for result, value, view in zip(results, rows, views, strict=True):
                result[name] = back(name, value, view, is_padded)
    except SpecError as error:
        name_step(error, _NAME)
        raise
    return results[0] if is_sample else results


def _views(batch: Any) -> tuple[list[_View], bool]:
    """Return each image's view, and whether they are those of a lone sample."""
    if not isinstance(batch, Mapping) or not batch.keys() >= set(_COLUMNS):
        got = f"the columns {list(batch)}" if isinstance(batch, Mapping) else type(batch).__name__
        raise SpecError(
            f"needs a batch with the columns {list(_COLUMNS)}; got {got}. "
            "Add T.KeepGeometry() to the chain, after its last geometric op."
        )
    matrices, sources, outputs = (model_output(name, batch[name]) for name in _COLUMNS)
    sizes = (map(tuple, size.astype(int).reshape(-1, 2).tolist()) for size in (sources, outputs))
    views = map(_View, matrices.astype(np.float64).reshape(-1, 3, 3), *sizes)
    return list(views), matrices.ndim == 2


def model_input(batch: Mapping[str, Any]) -> Any:
    """Return a batch's images, under our name for them or a processor's, or None."""
    return batch.get("image", batch.get("pixel_values"))


def _canvas(batch: Mapping[str, Any], views: list[_View]) -> Size:
    """Return the size that the images were padded to. The largest may have been left out since."""
    largest = max(view.output[0] for view in views), max(view.output[1] for view in views)
    shape = tuple(getattr(marks := batch.get("pixel_mask"), "shape", ()))[-2:]
    if len(shape) < 2 or shape == largest:
        return largest
    areas = model_output("pixel_mask", marks).reshape(len(views), -1).sum(axis=1).tolist()
    is_as_seen = areas == [math.prod(view.output) for view in views]
    return (shape[0], shape[1]) if is_as_seen else largest


def _warn_if_mirrored(given: Mapping[str, Any], views: list[_View]) -> None:
    if "keypoints" in given and any(np.linalg.det(view.to_source) < 0 for view in views):
        warn(
            f"{_NAME}: some images were mirrored, but it is not known which keypoints are left and "
            "right of a pair, so they do not change places. Pass flip_pairs=[(1, 2), ...], or "
            "flip_pairs=[] if there are none."
        )


def _warn_if_resized(images: Any, canvas: Size) -> None:
    shape = tuple(getattr(images, "shape", ()))
    if len(shape) > 1 and canvas not in pairwise(shape):
        warn(
            f"{_NAME}: 'image' has the shape {shape}, but KeepGeometry saw {canvas[0]} x "
            f"{canvas[1]} pixels, and later steps are not undone. Put KeepGeometry() after the "
            "last op that moves pixels."
        )


def model_output(name: str, value: Any) -> Array:
    """Return numbers, which may be a model's output on a device, as an array."""
    if isinstance(value, list | tuple) and value and hasattr(value[0], "detach"):
        value = [model_output(name, item) for item in value]
    elif hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() and value.element_size() < 4 else value
    return annotations.as_array(name, value)


def _on_host(value: Any) -> Any:
    """Return nested lists with their tensors as arrays."""
    if isinstance(value, list | tuple):
        return list(map(_on_host, value))
    return model_output("polygons", value) if hasattr(value, "detach") else value


def one_for_each(name: str, values: Any, count: int) -> list[Array]:
    """Return a model's output for each of `count` images."""
    if not isinstance(values, list | tuple):
        values = model_output(name, values)
    if getattr(values, "ndim", 1) == 0 or len(values) != count:
        got = f"shape {values.shape}" if isinstance(values, np.ndarray) else brief(values)
        raise SpecError(f"{name} must have an entry for each of the {count} images; got {got}")
    return [
        _on_host(value) if name == "polygons" else model_output(name, value) for value in values
    ]


def _boxes(value: Array, view: _View, form: BoxFormat) -> Array:
    boxes = annotations.numbers("boxes", "boxes", value)
    boxes = coordinates.convert(boxes, Converted(form, CORNERS, view.output))
    boxes = coordinates.move_boxes(boxes, view.way_back.moves[0], *view.output)
    return coordinates.clip(boxes, *view.source).astype(np.float32, order="C")


def _pixels(
    name: str, array: Array, view: _View, canvas: Size, is_padded: bool, fill: float
) -> Array:
    """Return a mask, masks or logits as the source would have them.

    A mask's size tells whether it covers the padded batch. For logits, `is_padded` does.
    """
    smooth = name == "logits"
    if name == "masks" and array.ndim and not len(array):
        return np.zeros((0, *array.shape[1:-2], *view.source), array.dtype)
    if smooth and (array.ndim < 2 or not array.size):
        raise SpecError(f"each image's logits must have the shape (C, H, W); got {array.shape}")
    if smooth:
        array = array.astype(np.promote_types(array.dtype, np.float32), copy=False)
    elif name == "mask" or array.ndim != 4:
        annotation_specs.check_shape(name, name, array.shape)
    annotation_specs.check_mask_fill(name, fill, array.dtype)
    images = Images.of(array, annotation_specs.mask_layout(name, array.ndim, 0), owned=False)
    size = images.height, images.width
    if not smooth and size not in (view.output, canvas):
        raise SpecError(
            f"{name} must have the size of the batch's images, {canvas}; got {size}. Pass scores "
            "of a lower resolution as logits=, and keep KeepGeometry() after the last geometric op."
        )
    stride = np.divide(canvas if is_padded else view.output, size) if smooth else np.ones(2)
    # The rest is the batch's padding.
    own = np.ceil(view.output / stride - 1e-6).astype(int).tolist()
    matrix = view.to_source * (*stride[::-1], 1)
    for move in [Window(0, 0, *own), *_resampling(matrix, own, view.source, smooth, fill)]:
        images.move(move)
    return np.asarray(finish(images))


def _resampling(matrix: Array, size: Size, source: Size, smooth: bool, fill: float) -> list[Move]:
    """Return moves that take an image of `size` to its source.

    Where whole pixels of one cover whole pixels of the other, that is a plain resize. It is
    faster than a warp, and picks the very pixels that undoing each step would.
    """
    backwards = np.linalg.inv(matrix)
    if trail.are_upright(matrix[None]):
        flip = Flip(bool(matrix[0, 0] < 0), bool(matrix[1, 1] < 0))
        rules: Any = ("bilinear" if smooth else "nearest-exact", False)
        if part := _whole_pixels(backwards, source):
            top, left, height, width = part
            is_shown = min(top, left, size[0] - top - height, size[1] - left - width) >= 0
            if is_shown or not smooth:  # or else the fill would be blended in
                return [Window(*part, fill), flip, Scale(*source, *rules)]
        if part := _whole_pixels(matrix, size):
            top, left, height, width = part
            return [flip, Scale(height, width, *rules), Window(-top, -left, *source, fill)]
    return [Warp(backwards, *source, "bilinear" if smooth else "nearest", fill)]


def _whole_pixels(matrix: Array, size: Size) -> tuple[int, int, int, int] | None:
    """Return the rectangle that an upright matrix makes of an image, if it cuts no pixel."""
    corners = np.sort([matrix[:2, 2], matrix.diagonal()[:2] * size[::-1] + matrix[:2, 2]], 0)
    if np.abs(corners - np.rint(corners)).max() > 1e-6:
        return None
    (left, top), (right, bottom) = np.rint(corners).astype(int).tolist()
    return top, left, bottom - top, right - left

"""The shapes that annotations must have, and what is known of them after an op."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pixelmill.transforms.core.errors import SpecError, warn
from pixelmill.transforms.core.polygons import POLYGONS
from pixelmill.transforms.core.roles import COORDINATES, CORNERS, PER_INSTANCE, SPATIAL, Roles
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Layout, Shape, Spec

# For each role: the numbers of axes it may have, the size of its last, and the words for that.
_FORMS = {
    "boxes": ((2,), 4, "(N, 4), with classes or scores in columns of their own"),
    "rotated_boxes": ((2,), 5, "(N, 5), as centre x, centre y, width, height and degrees"),
    "keypoints": ((3,), 3, "(N, K, 3), as x, y and visibility"),
    "masks": ((3,), None, "(N, H, W)"),
    "mask": ((2, 3, 4), None, "(H, W)"),
}


def check_shape(name: str, role: str, shape: Shape) -> None:
    """Raise `SpecError` unless a column with this role can have this shape."""
    ranks, last, wanted = _FORMS[role]
    if role != "mask" and shape and shape[0] == 0:
        return  # no instances, however that is written
    if len(shape) not in ranks or (last and shape[-1] not in (last, None)):
        raise SpecError(f"{name!r} must have the shape {wanted}; got {tuple(shape)}")


def check_size(name: str, size: Shape, image: Shape) -> None:
    """Raise `SpecError` if a mask's height and width are known to differ from its image's."""
    if any(ours and theirs and ours != theirs for ours, theirs in zip(size, image, strict=True)):
        swapped = " The sides are swapped: an EXIF orientation may have turned only one of them."
        raise SpecError(
            f"{name!r} is {size[0]} x {size[1]} but its image is {image[0]} x {image[1]}; "
            f"they must have one size.{swapped * (tuple(size) == tuple(image)[::-1])}"
        )


def check_corners(roles: Roles) -> None:
    """Raise `SpecError` if the boxes are known to be anything but corners in pixels."""
    if roles.box_format not in (None, CORNERS):
        raise SpecError(
            f"needs xyxy boxes in pixels, but they are {roles.box_format}. "
            "Put ConvertBoundingBoxFormat after it, at the end of the chain."
        )


def check_mask_fill(name: str, fill: float, dtype: str | np.dtype[np.generic] | None) -> None:
    """Raise `SpecError` unless a mask of `dtype` can hold `fill`."""
    if fill and dtype is not None and np.dtype(dtype).kind != "f":
        with np.errstate(invalid="ignore"):
            kept = np.array(fill).astype(dtype).item()
        if kept != fill:
            raise SpecError(f"mask_fill={fill} does not fit {name!r}, which is {np.dtype(dtype)}")


def check_fill_names(fills: float | Mapping[str, float], schema: Schema) -> None:
    """Raise `SpecError` if a `mask_fill` names a column that is known not to be a mask."""
    masks = schema.roles.named(schema.roles.of, "mask")
    for name in fills if isinstance(fills, Mapping) else ():
        if name not in masks and (name in schema.roles.of or not schema.partial):
            raise SpecError(
                f"mask_fill names {name!r}, but the columns with the role 'mask' are {masks}. "
                f"To add it, declare it with Pipeline(ops, roles={{{name!r}: 'mask'}})."
            )


def mask_layout(role: str, rank: int, frames: int) -> Layout:
    """Return the layout of a mask. Its axes are the image's `frames`, H, W and maybe channels."""
    return "HWC" if role == "mask" and rank > 2 + frames else "HW"


def frame(schema: Schema, name: str) -> Spec:
    """Return the column that gives a sample its size, as an image."""
    spec = schema.columns[name]
    return _mask(schema, name, 0) if name in schema.roles.spatial else spec.as_image()


def decoded(schema: Schema) -> Schema:
    """Return the schema once the masks' files are decoded."""
    first = schema.roles.framing(schema.columns)[0]
    image = None if first in schema.roles.spatial else schema.columns[first].as_image()
    size = (image.height, image.width) if image else (None, None)
    masks = {}
    for name in schema.roles.named(schema.columns, "mask"):
        if schema.columns[name].dtype == "text":
            raise SpecError(f"{name!r} must be bytes or a pathlib.Path, never a str")
        if schema.columns[name].dtype == "encoded":
            masks[name] = Spec(size, None, "HW")
    return schema.update(masks)


def moved(schema: Schema, before: Spec, after: Spec) -> Schema:
    """Return the schema once the annotations have followed an image from `before` to `after`."""
    roles, columns = schema.roles, {}
    if "bboxes" in schema.columns and "bboxes" not in roles.of:  # Albumentations' name for them
        warn(
            "the column 'bboxes' has no role, so it does not move with the image. Call it "
            "'boxes', or declare it with Pipeline(ops, roles={'bboxes': 'boxes'})."
        )
    frames = len(before.shape or ()) - len(before.layout or "")
    for name in roles.named(schema.columns, *SPATIAL):
        spec, role = schema.columns[name], roles.of[name]
        if role in COORDINATES:
            columns[name] = coordinates(name, role, spec)
        elif spec.shape is not None and spec.shape[:1] == (0,):
            columns[name] = Spec((0, after.height, after.width), None, "HW")
        else:
            mask = _mask(schema, name, frames)
            check_size(name, (mask.height, mask.width), (before.height, before.width))
            check_mask_fill(name, roles.fill_of(name) or 0, mask.dtype)
            mask = mask.replace(height=after.height, width=after.width, range=None)
            # Of a mask in a list or a file, not even the number of axes is known.
            columns[name] = spec if spec.shape is None and role == "mask" else mask
    schema = schema.update(columns)
    if roles.named(schema.columns, "rotated_boxes"):
        schema = recounted(schema)
    if not (schema.partial or roles.boxes(schema.columns)):
        return schema
    check_corners(roles)
    return replace(thinned(schema), roles=roles.with_moved_boxes)


def coordinates(name: str, role: str, spec: Spec) -> Spec:
    """Return the spec of a column of coordinates once an op has read them."""
    if spec.dtype in ("text", "encoded"):
        raise SpecError(f"{name!r} must be numbers; got {spec}")
    if role == "polygons":
        return POLYGONS
    if spec.shape is not None:
        check_shape(name, role, spec.shape)
    known = spec.shape if spec.shape and spec.shape[0] != 0 else (None, None)
    return Spec((*known[: 1 + (role == "keypoints")], _FORMS[role][1]), "float32")


def thinned(schema: Schema) -> Schema:
    """Return the schema once any number of instances may have been dropped."""
    return recounted(schema) if schema.roles.boxes(schema.columns) else schema


def recounted(schema: Schema) -> Schema:
    """Return the schema with the number of instances unknown."""
    specs = {n: schema.columns[n] for n in schema.roles.named(schema.columns, *PER_INSTANCE)}
    return schema.update(
        {name: s.replace(shape=(None, *s.shape[1:])) for name, s in specs.items() if s.shape}
    )


def _mask(schema: Schema, name: str, frames: int) -> Spec:
    spec, role = schema.columns[name], schema.roles.of[name]
    if spec.dtype in ("encoded", "text"):
        raise SpecError(f"needs {name!r} as numbers, but it is not decoded. Put Decode() first.")
    shape = spec.shape if spec.shape is not None else (None,) * (2 + (role == "masks"))
    check_shape(name, role, shape)
    layout = spec.layout or mask_layout(role, len(shape), frames)
    return replace(spec, shape=shape, layout=layout)

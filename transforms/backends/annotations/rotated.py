"""What moves do to rotated boxes: centre x, centre y, width, height, and degrees anticlockwise."""

import numpy as np

from pixelmill.transforms.backends.annotations import coordinates
from pixelmill.transforms.backends.annotations.coordinates import Moved
from pixelmill.transforms.core import rowwise
from pixelmill.transforms.core.moves import Displace, Flip, Window
from pixelmill.transforms.core.rowwise import PerRow
from pixelmill.transforms.core.spec import Array

_CORNERS = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
# The corners, and then more points along each side, for moves that bend the sides.
_OUTLINE = np.linspace(_CORNERS, np.roll(_CORNERS, -1, 0), 64, endpoint=False).reshape(-1, 2)


def corners(boxes: Array) -> Array:
    """Return the (N, 4, 2) corners, clockwise from the one that is top left at 0 degrees."""
    return _places(boxes, _CORNERS)


def from_corners(points: Array) -> Array:
    """Return the (N, 5) boxes round (N, 4 or more, 2) points, of which the first four are corners.

    The first side gives the width. If the corners are no rectangle, the box keeps the direction
    of the longer sides, as in torchvision.
    """
    a, b, c, d = np.moveaxis(points[:, :4].astype(np.float64), 1, 0)
    along, down = b - a + c - d, d - a + c - b
    square = down[:, ::-1] * (1, -1)
    square *= np.copysign(1, (square * along).sum(1, keepdims=True))
    is_tall = np.square(down).sum(1) > np.square(along).sum(1) * (1 + 1e-6)
    x, y = np.where(is_tall[:, None], square, along).T
    degrees = np.degrees(np.arctan2(0 - y, x))
    axes = _axes(degrees)
    own = (points[:, :, None] * axes[:, None]).sum(3)
    low, high = own.min(1), own.max(1)
    centres = ((low + high)[..., None] / 2 * axes).sum(1)
    return np.concatenate([centres, high - low, degrees[:, None]], 1)


def follow_rotated(boxes: Array, step: Moved, owners: Array) -> tuple[Array, Array]:
    """Return boxes moved by a step, and whether some of each is left. They are not clipped."""
    boxes, left = boxes.copy(), np.ones(len(boxes), bool)
    for move, before, after in step.each():
        if isinstance(move, Window | Flip):
            boxes[:, :2] = coordinates.move_points(boxes[:, :2], move, *before, owners)
            if isinstance(move, Flip):
                for flips, axis in ((move.horizontal, 0), (move.vertical, 180)):  # as torchvision
                    flips = rowwise.select(flips, owners)
                    boxes[:, 4] = np.where(flips, axis - boxes[:, 4], boxes[:, 4])
        elif isinstance(move, Displace):
            boxes = from_corners(coordinates.displaced(_places(boxes, _OUTLINE), move))
        else:
            boxes = from_corners(coordinates.move_points(corners(boxes), move, *before, owners))
        left &= _overlap(boxes, *after, owners)
    return boxes, left


def _axes(degrees: Array) -> Array:
    """Return the (N, 2, 2) unit vectors along each box's width and along its height."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.stack([cos, -sin, sin, cos], 1).reshape(-1, 2, 2)


def _places(boxes: Array, shares: Array) -> Array:
    sides = _axes(boxes[:, 4].astype(np.float64)) * boxes[:, 2:4, None]
    return np.asarray(boxes[:, None, :2] + (shares[:, :, None] * sides[:, None]).sum(2))


def _overlap(boxes: Array, height: PerRow, width: PerRow, owners: Array) -> Array:
    """Say which boxes reach into the image: those that no side of either one parts from it."""
    image = coordinates.for_points(rowwise.table((width, height)), owners, boxes) / 2
    axes, own, apart = _axes(boxes[:, 4]), boxes[:, 2:4] / 2, boxes[:, :2] - image
    by_image = np.abs(apart) < image + (np.abs(axes) * own[..., None]).sum(1)
    by_box = np.abs((axes * apart[:, None]).sum(2)) < own + (np.abs(axes) * image[:, None]).sum(2)
    return np.asarray(by_image.all(1) & by_box.all(1))

"""What a program's moves do to coordinates, as `KeepGeometry` gives it."""

from typing import Any

from pixelmill.transforms.backends.annotations.trail import way_back
from pixelmill.transforms.core.moves import Flip, Scale, Window
from pixelmill.transforms.core.rowwise import PerRow, nearest, where
from pixelmill.transforms.program.images import Images


def geometry_of(images: Images) -> dict[str, Any]:
    """Return the columns of `KeepGeometry`, each as nested lists of numbers and symbols."""
    across: PerRow = 1.0
    down: PerRow = 1.0
    left: PerRow = 0.0
    top: PerRow = 0.0
    for node in images.program:
        if type(node.instruction) in (Window, Scale, Flip):
            (before,) = node.inputs
            by_x, by_y, x, y = way_back(node.instruction, before.height, before.width)
            left, top = across * x + left, down * y + top
            across, down = across * by_x, down * by_y
    source = images.program[0]
    return {
        "source_size": [source.height, source.width],
        "output_size": [images.height, images.width],
        "to_source": [[across, 0.0, left], [0.0, down, top], [0.0, 0.0, 1.0]],
        "crop_corner": [_corner(down, top, source.height), _corner(across, left, source.width)],
    }


def _corner(scale: PerRow, shift: PerRow, size: PerRow) -> PerRow:
    return nearest(where(scale < 0, shift - size, shift) / scale)

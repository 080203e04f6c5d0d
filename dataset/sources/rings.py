"""Makes polygons: from lists of numbers, and from circles and lines."""

import math
from array import array
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from pixelmill.transforms.core.polygons import Polygons
from pixelmill.transforms.core.spec import Array

# No point of an outline lies further from the origin, in pixels.
FARTHEST = 2_000_000
# How far, in pixels, the polygon of a circle may lie inside it.
_SAG = 0.05
_MOST_CORNERS = 512


class PolygonList:
    """Collects the outlines of instances, one after the other."""

    def __init__(self) -> None:
        self._points, self._sizes, self._counts = array("f"), array("q"), array("q")

    def append(self, rings: Sequence[Iterable[float]]) -> None:
        """Add an instance. Each of its rings is a flat sequence of x and y."""
        for ring in rings:
            before = len(self._points)
            self._points.extend(ring)
            self._sizes.append((len(self._points) - before) // 2)
        self._counts.append(len(rings))

    def packed(self) -> Polygons:
        """Return all the instances, without a copy. No more can be added."""
        points = np.asarray(self._points).reshape(-1, 2)
        return Polygons(points, np.asarray(self._sizes), np.asarray(self._counts))


def circle(centre: Array, radius: float) -> Array:
    """Return the (V, 2) corners of a circle, four of which touch the box round it."""
    needed = math.pi * math.sqrt(radius / (2 * _SAG))
    count = min(4 * max(math.ceil(needed / 4), 2), _MOST_CORNERS)
    angles = np.arange(count) * (2 * math.pi / count)
    return np.asarray(centre + radius * np.stack([np.cos(angles), np.sin(angles)], 1).round(12))


def stroke(points: Array, width: float) -> list[Array]:
    """Return the rings of a line through (V, 2) points, with flat ends and round joints."""
    rings = [circle(joint, width / 2) for joint in points[1:-1]]
    for start, end in pairwise(points):
        if length := math.dist(start, end):
            aside = (end - start)[::-1] * (1, -1) * (width / 2 / length)
            rings.append(np.array([start + aside, end + aside, end - aside, start - aside]))
    return rings

"""Joins the shapes of a Labelme file into objects, and gives each its keypoints."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import numpy as np

from pixelmill.dataset.sources.box_formats import Box
from pixelmill.dataset.sources.labelme_file import Shape, box_around
from pixelmill.dataset.sources.text import MalformedError
from pixelmill.transforms.core.errors import brief
from pixelmill.transforms.core.spec import Array

# The labels that Labelme's exports give to what is no object.
IGNORE, BACKGROUND = "__ignore__", "_background_"
# The class of keypoints that have no shape round them.
UNNAMED = "object"


@dataclass
class Object:
    """Shapes of one label and group, and the points that belong to them, by name."""

    label: str
    shapes: list[Shape] = field(default_factory=list)
    points: dict[str, Shape] = field(default_factory=dict)

    @property
    def first(self) -> Shape:
        """The shape by which messages name it."""
        return (self.shapes or list(self.points.values()))[0]

    @property
    def rings(self) -> list[Array]:
        """Its outline."""
        return [ring for shape in self.shapes for ring in shape.rings]

    @property
    def box(self) -> Box:
        """The corners round its outline or, with none, round its points."""
        return box_around(self.rings or [point.rings[0] for point in self.points.values()])

    def box_within(self, height: int, width: int) -> Box:
        """Return its box, less what only a radius or a line's width adds beyond the image."""
        given = [shape.points for shape in (*self.shapes, *self.points.values())]
        limits = np.reshape(box_around([*given, np.array([(0, 0), (width, height)])]), (2, 2))
        return box_around([np.reshape(self.box, (2, 2)).clip(*limits)])

    def holds(self, point: Array) -> bool:
        """Say whether a point lies in its box."""
        box = np.reshape(self.box, (2, 2))
        return bool((box[0] <= point).all() and (point <= box[1]).all())


def grouped_points(shapes: list[Shape]) -> set[str]:
    """Return the labels of the points that share a group with a shape of another label."""
    labels: dict[str | None, set[str]] = {}
    for shape in shapes:
        if shape.kind != "point" and shape.group is not None:
            labels.setdefault(shape.group, set()).add(shape.label)
    points = (shape for shape in shapes if shape.kind == "point" and shape.group in labels)
    return {point.label for point in points if point.label not in labels[point.group]}


def objects_of(shapes: Iterable[Shape], keypoints: Collection[str]) -> list[Object]:
    """Return a file's objects, in the order of their first shapes."""
    found: dict[tuple[str, str | int], Object] = {}
    points = []
    for number, shape in enumerate(shapes):
        if shape.kind == "point" and shape.label in keypoints:
            points.append(shape)
        elif shape.rings and shape.label not in (IGNORE, BACKGROUND):
            key = shape.label, number if shape.group is None else shape.group
            found.setdefault(key, Object(shape.label)).shapes.append(shape)
    outlined = list(found.values())
    bare: dict[str | None, Object] = {}
    for point in points:
        owner = _owner(point, outlined) or bare.setdefault(point.group, Object(UNNAMED))
        if owner.points.setdefault(point.label, point) is not point:
            raise _unclear(point, f"comes twice in one {brief(owner.label)}")
    return [*outlined, *bare.values()]


def _owner(point: Shape, objects: list[Object]) -> Object | None:
    """Return the object in a point's group or, if that does not tell, the one round it."""
    mates = [one for one in objects if point.group is not None and one.first.group == point.group]
    if len(near := mates or objects) == 1 and (mates or near[0].first.group is None):
        return near[0]
    free = mates or [one for one in objects if None in (point.group, one.first.group)]
    around = [one for one in free if one.holds(point.points[0])]
    if len(around) > 1 or (free and not around):
        labels = Counter(one.label for one in around)
        raise _unclear(point, f"lies in the boxes of {dict(labels) or 'no object'}")
    return around[0] if around else None


def _unclear(point: Shape, why: str) -> MalformedError:
    return MalformedError(
        f"the keypoint {brief(point.label)} at {point.points[0].round(1).tolist()} {why}. Give "
        "each object and its points one group id of their own."
    )

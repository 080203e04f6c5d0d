"""What each column of a sample means to an op."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any, Literal, NamedTuple

from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.params import FrozenDict

Role = Literal[
    "image", "mask", "boxes", "masks", "keypoints", "instance", "polygons", "rotated_boxes"
]
# How a batch joins rows of different sizes: end to end, or each padded to the largest.
Joining = Literal["concatenate", "pad"]

# Columns with these roles have one entry for each object in the image.
PER_INSTANCE = ("boxes", "masks", "keypoints", "instance", "polygons", "rotated_boxes")
# Columns with these roles hold coordinates, and no pixels.
COORDINATES = ("boxes", "keypoints", "polygons", "rotated_boxes")
# Columns with these roles show that an image has objects.
OF_OBJECTS = ("masks", *COORDINATES)
# Columns with these roles say where things are, so they move with the image.
SPATIAL = ("mask", "masks", *COORDINATES)

MAX_PIXELS = 175_000_000
# In a mirror order, a keypoint whose place in a mirror image is not known.
NO_PARTNER = -1

_USUAL = FrozenDict(
    image="image",
    mask="mask",
    boxes="boxes",
    masks="masks",
    keypoints="keypoints",
    labels="instance",
    label="fixed",
    index="fixed",
    path="fixed",
)
_NO_RULES = FrozenDict()


class BoxFormat(NamedTuple):
    """What the four numbers of a box are, and whether they are shares of the image's sides."""

    order: str = "xyxy"
    normalized: bool = False

    def __str__(self) -> str:
        return "normalized " * self.normalized + self.order


CORNERS = BoxFormat()
# The columns that pixelmill adds by itself, which say where a sample came from.
BOOKKEEPING = ("index", "path", "padded")


@dataclass(frozen=True)
class Roles:
    """The role of each column. Once a pipeline declares one, it stays with the sample."""

    of: Mapping[str, str] = _USUAL
    mask_fill: float = 0
    flip_pairs: Sequence[Sequence[int]] | None = None
    max_pixels: int = MAX_PIXELS
    # Columns that ops act on in place of the images, because a map named them.
    chosen: tuple[str, ...] = ()
    # Set when a map named boxes without their labels: to drop a row would put them out of step.
    keeps_rows: bool = False
    # What steps have said of the boxes and done to them. Until one says, they are `CORNERS`.
    box_format: BoxFormat | None = field(default=None, compare=False)
    boxes_moved: bool = field(default=False, compare=False)
    # The keypoint that takes each one's place in a mirror image, as a source has made it out.
    mirror_order: tuple[int, ...] = ()
    # The `Joining` of each column that a batch does not stack, as the op that made it has said.
    batching: Mapping[str, str] = _NO_RULES
    # Fills for some masks, which come before `mask_fill`.
    mask_fills: Mapping[str, float] = _NO_RULES
    # The fills of the `WithMaskFill` ops that are running, which come first. The innermost is last.
    step_fills: tuple[float | Mapping[str, float], ...] = ()
    # The masks whose files are read as colours, for a `RemapMask` that is still to come.
    in_colours: tuple[str, ...] = ()
    # Set when a step before `Decode` has read a mask's file, and so has turned it upright.
    masks_upright: bool = field(default=False, compare=False)

    @cached_property
    def spatial(self) -> frozenset[str]:
        """The names of the columns that move with the image."""
        return frozenset(self.named(self.of, *SPATIAL))

    @cached_property
    def with_moved_boxes(self) -> "Roles":
        """These roles after a geometric op."""
        return self.vary(box_format=CORNERS, boxes_moved=True)

    def vary(self, **changes: Any) -> "Roles":
        """Return these roles with changes. Each result is kept, as every sample asks for it."""
        same = all(getattr(self, key) == value for key, value in changes.items())
        return self if same else self._variants(**changes)

    @cached_property
    def _variants(self) -> Callable[..., "Roles"]:
        return lru_cache(64)(partial(replace, self))

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def _subjects(self) -> tuple[str, ...]:
        return self.chosen or tuple(name for name, role in self.of.items() if role == "image")

    def subjects(self, columns: Collection[str]) -> list[str]:
        """Return those of `columns` that an op acts on: as a rule, the images."""
        found = list(filter(columns.__contains__, self._subjects))
        if not found:
            raise SpecError(
                f"there is no 'image' column among {list(columns)}. Name the column with "
                "map(op, columns=...), or declare it with Pipeline(ops, roles={name: 'image'})."
            )
        return found

    def pixels(self, columns: Collection[str]) -> list[str]:
        """Return the columns that hold images, or the patches that were cut from one."""
        cut = {name for name in self.batching if name not in self.of and not name.endswith("_mask")}
        return [name for name in columns if name in cut or self.of.get(name) == "image"]

    def framing(self, columns: Collection[str]) -> list[str]:
        """Return the columns whose size is the sample's: its images or, with none, its masks."""
        found = [name for name in self._subjects if name in columns and name not in self.spatial]
        found = found or self.named(columns, "mask", "masks")
        if not found and self.chosen:
            raise SpecError(f"needs the image too, for its size; got only {list(columns)}")
        return found or self.subjects(columns)

    def boxes(self, columns: Collection[str]) -> list[str]:
        """Return the columns of boxes. The first decides which instances stay."""
        return [name for name in self._boxes if name in columns]

    @cached_property
    def _boxes(self) -> list[str]:
        return self.named(self.of, "boxes")

    def pairs_among(self, count: int) -> tuple[Sequence[Sequence[int]], list[int]]:
        """Return the pairs that a mirror swaps among `count` keypoints, and the points in doubt."""
        if self.flip_pairs is not None or count < 2:
            return self.flip_pairs or (), []
        if len(self.mirror_order) != count:  # then these are not the source's keypoints
            return (), list(range(count))
        order = list(enumerate(self.mirror_order))
        pairs = [(one, other) for one, other in order if one < other]
        return pairs, [one for one, other in order if other == NO_PARTNER]

    def fill_of(self, name: str) -> float | None:
        """Return what a mask is padded with, or None for the masks of instances."""
        if self.of[name] != "mask":
            return None
        if name == "pixel_mask":  # which marks what is not padding
            return 0
        for fills in (*reversed(self.step_fills), self.mask_fills):
            if (fill := fills.get(name) if isinstance(fills, Mapping) else fills) is not None:
                return fill
        return self.mask_fill

    def with_fill(self, fill: float | Mapping[str, float]) -> "Roles":
        """Return these roles with a pipeline's `mask_fill`, whose default, 0, changes nothing."""
        if isinstance(fill, Mapping):
            return self.vary(mask_fills=FrozenDict({**self.mask_fills, **fill}))
        return self.vary(mask_fill=fill, mask_fills=_NO_RULES) if fill else self

    def with_step_fill(self, fill: float | Mapping[str, float] | None) -> "Roles":
        """Return the roles inside a step with this fill or, given None, after it."""
        fills = self.step_fills
        return self.vary(step_fills=fills[:-1] if fill is None else (*fills, fill))

    def named(self, columns: Collection[str], *roles: str) -> list[str]:
        """Return those of `columns` that have one of `roles`."""
        return [name for name in columns if self.of.get(name) in roles]

    def check_growth(self, shape: Sequence[int | None], before: int) -> None:
        """Refuse to turn `before` values into more than the largest RGBA image holds."""
        if math.prod(size or 0 for size in shape) > max(before, 4 * self.max_pixels):
            raise SpecError(
                f"would make an array of shape {tuple(shape)}, beyond the limit of "
                f"{self.max_pixels:,} pixels of four values. Raise Pipeline(max_pixels=)."
            )

    def declare(self, roles: Mapping[str, str]) -> "Roles":
        """Return these roles with more."""
        return self.vary(of=FrozenDict({**self.of, **roles})) if roles else self

    def batched(self, rules: Mapping[str, str]) -> "Roles":
        """Return these roles with more columns that a batch joins by a rule."""
        return self.vary(batching=FrozenDict({**self.batching, **rules})) if rules else self

    def focus(self, columns: Sequence[str]) -> "Roles":
        """Return the roles for an op that is mapped over `columns` alone."""
        roles = self.declare({name: "image" for name in columns if name not in self.of})
        if self.named(columns, "boxes", "rotated_boxes") and not self.named(columns, "instance"):
            roles = roles.vary(keeps_rows=True)
        # A label named beside an image rides along with it. Named beside other data, it is meant.
        meant = {self.of.get(name) for name in columns} == {"fixed", None}
        by_role = roles.named(columns, "image") and not meant
        return roles if by_role else roles.vary(chosen=tuple(columns))


USUAL_ROLES = Roles()

"""What each column of a sample means to an op."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from pixelmill.transforms.errors import SpecError
from pixelmill.transforms.params import FrozenDict

Role = Literal["image", "mask", "boxes", "masks", "keypoints", "instance"]

# Columns with these roles have one entry for each object in the image.
PER_INSTANCE = ("boxes", "masks", "keypoints", "instance")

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


@dataclass(frozen=True)
class Roles:
    """The role of each column. Once a pipeline declares one, it stays with the sample."""

    of: Mapping[str, str] = _USUAL
    mask_fill: float = 0
    flip_pairs: Sequence[Sequence[int]] | None = None
    # Columns that ops act on in place of the images, because a map named them.
    chosen: tuple[str, ...] = ()

    @cached_property
    def _subjects(self) -> tuple[str, ...]:
        return self.chosen or tuple(name for name, role in self.of.items() if role == "image")

    def subjects(self, columns: Collection[str]) -> list[str]:
        """Return those of `columns` that an op acts on: as a rule, the images."""
        found = [name for name in self._subjects if name in columns]
        if not found:
            raise SpecError(
                f"there is no 'image' column among {list(columns)}. Name the column with "
                "map(op, columns=...), or declare it with Pipeline(ops, roles={name: 'image'})."
            )
        return found

    def named(self, columns: Collection[str], *roles: str) -> list[str]:
        """Return those of `columns` that have one of `roles`."""
        return [name for name in columns if self.of.get(name) in roles]

    def declare(self, roles: Mapping[str, str]) -> "Roles":
        """Return these roles with more."""
        return replace(self, of=FrozenDict({**self.of, **roles}))

    def focus(self, columns: Sequence[str]) -> "Roles":
        """Return the roles for an op that is mapped over `columns` alone."""
        roles = self.declare({name: "image" for name in columns if name not in self.of})
        return roles if roles.named(columns, "image") else replace(roles, chosen=tuple(columns))


USUAL_ROLES = Roles()

"""The specs of all the columns of a sample."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from pixelmill.transforms.core.errors import ParameterError, SpecError, brief
from pixelmill.transforms.core.roles import SPATIAL, USUAL_ROLES, Roles
from pixelmill.transforms.core.spec import UNKNOWN, Spec, either_spec


@dataclass(frozen=True)
class Schema:
    """What `Sample` is to data, this is to specs. If `partial`, there may be other columns."""

    columns: Mapping[str, Spec]
    roles: Roles = USUAL_ROLES
    partial: bool = False
    # For `KeepGeometry`: whether a step so far may warp, and the first that it cannot undo.
    may_be_warped: bool = False
    geometry_lost_by: str | None = None

    def __post_init__(self) -> None:
        specs = self.columns.values() if isinstance(self.columns, Mapping) else [None]
        if not all(isinstance(spec, Spec) for spec in specs):
            raise ParameterError(
                "needs a spec, such as T.Spec((224, 224, 3), 'uint8'), or a dict of them; "
                f"got {brief(self.columns)}"
            )

    @classmethod
    def of(cls, spec: Spec | Mapping[str, Spec] | None) -> "Schema":
        """Return the schema of a bare image, of a dict of columns, or of anything."""
        if spec is None:
            return cls({"image": UNKNOWN}, partial=True)
        return cls({"image": spec} if isinstance(spec, Spec) else spec)

    def subjects(self) -> list[str]:
        """Return the columns that an op acts on."""
        return self.roles.subjects(self.columns)

    def update(self, columns: Mapping[str, Spec]) -> "Schema":
        """Return a copy with these columns added or replaced."""
        return replace(self, columns={**self.columns, **columns})

    def either(self, other: "Schema") -> "Schema":
        """Return what is known of a sample that has this schema or `other`."""
        if other == self:
            return self
        if self.columns.keys() != other.columns.keys() and not self.partial:
            raise SpecError(
                f"gives the columns {list(self.columns)} or {list(other.columns)}, by chance. "
                "Every branch must give the same columns."
            )
        shared = [name for name in self.columns if name in other.columns]
        columns = {n: either_spec(self.columns[n], other.columns[n]) for n in shared}
        return replace(self.with_moves_of(other), columns=columns)

    def with_moves_of(self, other: "Schema") -> "Schema":
        """Return a copy whose images may also have been moved as those of `other` were."""
        return replace(
            self,
            may_be_warped=self.may_be_warped or other.may_be_warped,
            geometry_lost_by=self.geometry_lost_by or other.geometry_lost_by,
        )

    def refuse_annotations(self, why: str) -> None:
        """Raise `SpecError` if there are masks, boxes or keypoints, which an op cannot follow."""
        if found := self.roles.named(self.columns, *SPATIAL):
            raise SpecError(f"{why}, so {found} would no longer fit. Leave them out of the sample.")

    def without_ranges(self) -> "Schema":
        """Return a copy that knows no value range, so that no range check can fail."""
        return self.update({name: spec.replace(range=None) for name, spec in self.columns.items()})

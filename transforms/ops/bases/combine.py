"""Ops that make one sample out of several."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, NoReturn

from pixelmill.transforms.backends.annotations import trail
from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import UNKNOWN, Spec
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.stitching import mark_moved_tiles
from pixelmill.transforms.ops.bases.operation import Operation
from pixelmill.transforms.ops.bases.sample import OnSamples, sample_of


class CombiningOp(Operation):
    """An op that takes a sample with partners. It runs in `Dataset.combine`, not in a chain."""

    _drawing_method = "combine_batches"
    # Whether `combine_batches` takes batches of several rows.
    combines_rows: ClassVar[bool] = True

    # Every check of `check_op` calls the op on one sample.
    exempt_from = ("input", "seed", "spec", "json", "pickle", "fusion", "batch")

    def combine_batches(self, batches: list[Batch], rng: Rng) -> Batch:
        """Return a batch whose every row is made of that row of `batches`. They may be changed."""
        raise NotImplementedError

    def combined_schema(self, schema: Schema, count: int) -> Schema:
        """Return the schema made of `count` samples, or raise `ParameterError` or `SpecError`."""
        raise NotImplementedError

    def output_spec(self, spec: Spec) -> Spec:
        self._refuse_one()

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        self._refuse_one()

    def _refuse_one(self) -> NoReturn:
        raise SpecError(
            f"takes several samples. Use dataset.combine(T.{self.name}(...), count). It stands "
            "alone there, also in a Schedule, and other ops go in a later map."
        )


class CombineOp(CombiningOp, OnSamples):
    """An op that makes one sample out of several. Write `apply`, and use `data.combine(op, count)`.

    Example:
        >>> @T.register("myproject.Average")
        ... class Average(T.CombineOp):
        ...     def apply(self, samples, rng):
        ...         image = np.mean([sample["image"] for sample in samples], 0).astype(np.uint8)
        ...         return {**samples[0], **self.instances(samples), "image": image}
    """

    _drawing_method = "apply"
    combines_rows = False

    def apply(self, samples: list[dict[str, Any]], rng: Rng) -> Mapping[str, Any]:
        """Return all the columns of the new sample.

        Args:
            samples: The sample and then its partners, as dicts that are the op's own to write to.
            rng: The only source of randomness that the op may use.
        """
        raise NotImplementedError(f"{self.name} must define apply(self, samples, rng)")

    def combined_schema(self, schema: Schema, count: int) -> Schema:
        return self._schema_after(schema, UNKNOWN)

    def combine_batches(self, batches: list[Batch], rng: Rng) -> Batch:
        first, samples = batches[0], list(map(sample_of, batches))
        self._take_result(first, samples, rng)
        first.trail = trail.lost(first.trail, first.slots, f"{self.name} joins several images")
        mark_moved_tiles(first)
        return first


def require_alike(batch: Batch, first: Batch) -> None:
    """Raise `SpecError` unless a partner has the first's columns, and images of the same kind."""
    if batch.columns.keys() != first.columns.keys():
        raise SpecError(f"cannot join the columns {list(batch.columns)} to {list(first.columns)}")
    for name in first.roles.named(first.columns, "image", "mask"):
        ours, theirs = batch.images(name), first.images(name)
        if len({(math.prod(one.frames), one.channels, one.dtype) for one in (ours, theirs)}) > 1:
            raise SpecError(f"cannot join {name!r} of {ours.spec()} to one of {theirs.spec()}")

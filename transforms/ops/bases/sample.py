"""Ops that see all the columns of a sample."""

from collections.abc import Mapping, Sequence, Sized
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pixelmill.transforms.backends.annotations import annotation_specs
from pixelmill.transforms.codecs.file import AbsentFile
from pixelmill.transforms.core.errors import brief
from pixelmill.transforms.core.polygons import Polygons
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.roles import OF_OBJECTS, PER_INSTANCE, USUAL_ROLES
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import UNKNOWN, Spec
from pixelmill.transforms.engine import annotations
from pixelmill.transforms.engine.batch import Batch, is_image
from pixelmill.transforms.engine.columns import finish, join_instances, spec_of
from pixelmill.transforms.ops.bases.operation import Operation, kept_layout
from pixelmill.transforms.program.device_images import DeviceImages, OffDeviceError
from pixelmill.transforms.program.images import Images


class SampleWithRoles(dict[str, Any]):
    """A sample's columns. `roles` says which of them are images, boxes, masks and so on."""

    roles: Mapping[str, str] = USUAL_ROLES.of

    def copy(self) -> "SampleWithRoles":
        twin = SampleWithRoles(self)
        twin.roles = self.roles
        return twin


def sample_of(batch: Batch) -> SampleWithRoles:
    """Return a lone sample's columns, finished, for an op to write to."""
    sample = SampleWithRoles()
    sample.roles = batch.roles.of
    for name in list(batch.columns):
        value = batch.first(name)
        if isinstance(value, DeviceImages):
            raise OffDeviceError
        if isinstance(value, Images):  # the result replaces it, so it need not be copied
            sample[name] = finish(value)
        elif type(value) is not AbsentFile:
            sample[name] = annotations.as_it_stands(batch, name)
    return sample


class OnSamples(Operation):
    """What `SampleOp` and `CombineOp` share."""

    def output_specs(self, specs: dict[str, Spec]) -> Mapping[str, Spec] | None:
        """Return the specs of the result's columns, so that later steps can be checked.

        Return `specs` if only values and the number of instances change.
        """
        return None

    @staticmethod
    def instances(samples: Sequence[Mapping[str, Any]], keep: Any = None) -> dict[str, Any]:
        """Return every column that has an entry for each instance, such as boxes and labels.

        Args:
            samples: Samples as `apply` got them. Their instances are joined end to end.
            keep: Which of the joined instances to keep, as bools or numbers. By default, all.
        """
        roles = getattr(samples[0], "roles", USUAL_ROLES.of)
        names = [name for name in samples[0] if roles.get(name) in PER_INSTANCE]
        joined = {name: join_instances([sample[name] for sample in samples]) for name in names}
        return joined if keep is None else {n: _picked(c, keep) for n, c in joined.items()}

    def _schema_after(self, schema: Schema, image: Spec | None = None) -> Schema:
        """Return the schema of the result. Without `output_specs`, images have the spec `image`."""
        specs = self.output_specs(dict(schema.columns))
        if specs is not None:
            return annotation_specs.recounted(replace(schema, columns=specs))
        images = schema.roles.named(schema.columns, "image")
        known = {name: image or self.output_spec(schema.columns[name]) for name in images}
        return replace(schema, columns=dict.fromkeys(schema.columns, UNKNOWN) | known, partial=True)

    def _take_result(self, batch: Batch, given: Any, rng: Rng) -> None:
        """Call `apply` on what is `given`, and make its result the columns of a lone sample."""
        pixels = batch.roles.named(batch.columns, "image")
        before = {name: spec_of(batch.first(name)) for name in pixels}
        result = batch.call(self.name, self.apply, given, rng)
        if not isinstance(result, Mapping):
            raise TypeError(f"{self.name} returned {brief(result)}; it must return the sample")
        batch.columns = {name: [_contiguous(value)] for name, value in result.items()}
        for name, spec in before.items():
            if name in result and is_image(value := result[name]):
                batch.note_result(self.name, partial(self._has_moved, spec, value.shape))
                if layout := kept_layout(spec, value.shape):
                    batch.images(name, layout)
        for name in batch.roles.named(result, "polygons"):
            batch.put(name, Polygons.of(name, result[name]))
        _require_whole(batch)


class SampleOp(OnSamples):
    """An op that reads and writes any columns of one sample. Write `apply`.

    Example:
        >>> @T.register("myproject.DropInstances")
        ... class DropInstances(T.SampleOp):
        ...     p: float = 0.1
        ...
        ...     def apply(self, sample, rng):
        ...         keep = rng.random(len(sample["boxes"])) >= self.p
        ...         return {**sample, **self.instances([sample], keep)}
    """

    def apply(self, sample: dict[str, Any], rng: Rng) -> Mapping[str, Any]:
        """Return all the columns of the result.

        Args:
            sample: The columns as they stand at this step, which are the op's own to write to.
            rng: The only source of randomness that the op may use.
        """
        raise NotImplementedError(f"{self.name} must define apply(self, sample, rng)")

    def output_spec(self, spec: Spec) -> Spec:
        return (self.output_specs({"image": spec}) or {}).get("image", UNKNOWN)

    def _infer_columns(self, schema: Schema) -> Schema:
        return self._schema_after(schema)

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        self._take_result(batch, sample_of(batch), rng)


def _picked(column: Any, keep: Any) -> Any:
    numbers = np.arange(len(column))[np.asarray(keep) if np.size(keep) else slice(0)]
    return column[numbers] if isinstance(column, np.ndarray) else [column[at] for at in numbers]


def _contiguous(value: Any) -> Any:
    return np.asarray(value, order="C") if isinstance(value, np.ndarray) else value


def _require_whole(sample: Batch) -> None:
    """Raise `SpecError` if an op has left instances out of step, or a mask of another size."""
    roles, columns = sample.roles, sample.columns
    shapes = roles.boxes(columns) or roles.named(columns, *OF_OBJECTS)
    if shapes and isinstance(leader := sample.first(shapes[0]), Sized):
        annotations.require_counts(sample, shapes[0], np.array([len(leader)]))
    masks = [n for n in roles.named(columns, "mask", "masks") if is_image(sample.first(n))]
    images = [spec_of(sample.first(name)) for name in roles.named(columns, "image")]
    if masks and images and images[0].shape:
        schema = Schema({name: spec_of(sample.first(name)) for name in masks}, roles)
        annotation_specs.moved(schema, images[0].as_image(), images[0].as_image())

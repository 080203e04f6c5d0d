"""Ops that cut one image into as many pieces as its size calls for."""

from collections.abc import Collection, Mapping
from typing import Any

from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.roles import Roles
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Spec
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.ops.bases.operation import Operation
from pixelmill.transforms.program.images import Images

_STACKED = "cuts a single image, but gets a stack of them, of shape {}"


class Reshaping(Operation):
    """An op that replaces a sample's one image by several columns. A call gives a dict."""

    results_type = dict

    @property
    def is_random(self) -> bool:
        return False

    def _only_image(self, columns: Collection[str], roles: Roles) -> str:
        name, *others = roles.subjects(columns)
        if others:
            raise SpecError(f"takes one image, but gets {[name, *others]}; use map's columns=")
        return name

    def _replaced(
        self, columns: Mapping[str, Any], old: str, new: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Return the columns with `new` in the place of `old`."""
        if taken := [name for name in new if name != old and name in columns]:
            raise SpecError(f"would overwrite the columns {taken}. Rename those first.")
        result: dict[str, Any] = {}
        for name, value in columns.items():
            result.update(new if name == old else {name: value})
        return result


def reshapes(op: Operation) -> bool:
    """Say whether an op is, or holds, one that gives columns in place of an image."""
    return isinstance(op, Reshaping) or any(map(reshapes, op.inner_ops))


class Cutting(Reshaping):
    """An op that cuts patches or tiles. Their number follows from the image's size alone."""

    loses_geometry = True

    def count_pieces(self, height: int, width: int) -> int:
        """Return how many pieces an image of this size gives, or raise `SpecError`."""
        raise NotImplementedError

    def _image_spec(self, schema: Schema) -> tuple[str, Spec]:
        name = self._only_image(schema.columns, schema.roles)
        image = schema.columns[name].as_image()
        if len(image.shape or ()) > len(image.layout or ""):
            raise SpecError(_STACKED.format(image.shape))
        return name, image

    def _image(self, batch: Batch) -> tuple[str, Images]:
        name = self._only_image(batch.columns, batch.roles)
        if (images := batch.images(name)).frames:
            raise SpecError(_STACKED.format(images.spec().shape))
        return name, images

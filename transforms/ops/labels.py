"""Turning labels and text into numbers for a model."""

from collections.abc import Collection
from typing import Any

import numpy as np

from pixelmill.transforms.core.errors import SpecError, brief, mark_row
from pixelmill.transforms.core.fingerprint import fingerprint64
from pixelmill.transforms.core.params import ClassCount, Probability
from pixelmill.transforms.core.roles import Roles
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import UNKNOWN, Array, Spec
from pixelmill.transforms.ops.bases.columns import ColumnOp
from pixelmill.transforms.ops.bases.operation import register

_BUCKETS = 1_000_000
_MARKERS = (b"<S>", b"<E>", b"<S> <E>")


@register("OneHot")
class OneHot(ColumnOp):
    """Turn class numbers into one-hot vectors, on a new last axis and in their own dtype.

    In a whole sample it acts on `label`.

    Args:
        num_classes: The length of a vector.
        smoothing_rate: Label smoothing: `hot * (1 - rate) + rate / num_classes`. Above 0, the
            result is float64.
    """

    num_classes: ClassCount
    smoothing_rate: Probability = 0.0

    _takes_rows = True

    def output_spec(self, spec: Spec) -> Spec:
        if spec.dtype and not spec.dtype.startswith(("int", "uint")):
            raise SpecError(f"needs class numbers, in a whole-number dtype; got {spec}")
        shape = None if spec.shape is None else (*spec.shape, self.num_classes)
        return Spec(shape, "float64" if self.smoothing_rate else spec.dtype)

    def _compute(self, *arrays: Array) -> Array:
        hot = one_hot(arrays[0], self.num_classes, arrays[0].dtype)
        rate = self.smoothing_rate
        return hot * (1 - rate) + rate / self.num_classes if rate else hot

    def _compute_rows(self, *arrays: Array) -> Array:
        wrong = ((arrays[0] < 0) | (arrays[0] >= self.num_classes)).reshape(len(arrays[0]), -1)
        try:
            return self._compute(*arrays)
        except SpecError as error:
            raise mark_row(error, int(wrong.any(1).argmax())) from None

    def _operands(self, columns: Collection[str], roles: Roles) -> list[list[str]]:
        whole = "label" in columns and not roles.chosen
        return [["label"]] if whole else super()._operands(columns, roles)

    def _infer_columns(self, schema: Schema) -> Schema:
        if schema.partial and "label" not in schema.columns:  # so it may be among the others
            schema = schema.update({"label": UNKNOWN})
        return super()._infer_columns(schema)


def one_hot(labels: Array, count: int, dtype: Any) -> Array:
    """Return class numbers as vectors of `count`, or raise `SpecError`."""
    if labels.dtype.kind not in "iu":
        raise SpecError(f"class numbers must have a whole-number dtype; got {labels.dtype}")
    if (wrong := labels[(labels < 0) | (labels >= count)]).size:
        raise SpecError(f"num_classes is {count}, so labels lie in 0..{count - 1}; got {wrong[0]}")
    hot: Array = (labels[..., None] == np.arange(count)).astype(dtype)
    return hot


@register("ExtractFeatures")
class ExtractFeatures(ColumnOp):
    """Hash N strings into a pair: N int32 labels and N float32 weights.

    A label is FarmHash's Fingerprint64 of the UTF-8 bytes, modulo 1,000,000. A weight is the number
    of spaces plus one. Both are 0 for `<S>`, `<E>` and `<S> <E>`, and no strings give one such
    pair. A lone string counts as a list of one.
    """

    _suffixes = ("weights",)

    def output_spec(self, spec: Spec) -> Any:
        shape = spec.shape
        if spec.dtype not in (None, "text", "encoded") and 0 not in (shape or ()):
            raise SpecError(f"needs strings; got {spec}")
        if len(shape or ()) > 1:
            raise SpecError(f"needs a string or a flat list of them; got {spec}")
        count = None
        if shape is not None:
            count = 1 if shape in ((), (0,)) else shape[0]
        return Spec((count,), "int32"), Spec((count,), "float32")

    def _compute(self, *arrays: Array) -> tuple[Array, Array]:
        features = [_feature(text) for text in arrays[0].flat] or [(0, 0)]
        labels, weights = zip(*features, strict=True)
        return np.array(labels, np.int32), np.array(weights, np.float32)

    def _array(self, value: Any) -> Array:
        return np.array(value, object)  # NumPy's strings would lose their trailing zero bytes


def _feature(text: Any) -> tuple[int, int]:
    if not isinstance(text, str | bytes):
        raise SpecError(f"needs strings; got {brief(text)}")
    try:
        data = text if isinstance(text, bytes) else text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise SpecError(f"{brief(text)} is not valid Unicode; pass it as bytes") from None
    return (0, 0) if data in _MARKERS else (fingerprint64(data) % _BUCKETS, data.count(b" ") + 1)

"""What a sample's labels are called."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pixelmill import dataset as ds
from pixelmill.chains import class_numbers, on_cpu
from pixelmill.transforms.codecs.files import ENCODED_TYPES


def class_names(data: ds.Dataset) -> dict[Any, str]:
    """Return the name of each label that has one."""
    return {number: name for name, number in class_numbers(data).items()}


def labels_of(sample: Mapping[str, Any], classes: int) -> list[Any]:
    """Return a sample's label, its tags or its objects' labels. `classes` is how many are named."""
    if (weights := class_weights(sample, classes)) is not None:
        return list(weights)
    label = sample.get("label", sample.get("labels"))
    if label is None or isinstance(label, ENCODED_TYPES):  # as a rule, the file of a mask
        return []
    return list(np.ravel(on_cpu(label)).tolist())


def class_weights(sample: Mapping[str, Any], classes: int) -> dict[int, float] | None:
    """Return the classes that weigh anything, if the label has a value for each class."""
    label = on_cpu(sample.get("label"))
    if not isinstance(label, np.ndarray) or label.shape != (classes,) or label.dtype.kind != "f":
        return None
    return {number: float(label[number]) for number in np.flatnonzero(label).tolist()}

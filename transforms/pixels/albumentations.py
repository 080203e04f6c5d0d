"""The calls to Albumentations, for transforms that we have no op for."""

import inspect
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np

from pixelmill.transforms.core.errors import ParameterError
from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.pixels import opencv

# What OpenCV takes in place of the dtypes of masks that it refuses.
_STAND_INS = {"bool": "uint8", "int8": "int16", "float16": "float32"}

_may_load = ContextVar("may_load", default=False)


@contextmanager
def loading(allowed: bool) -> Iterator[None]:
    """Say whether the descriptions that are read in this block may hold wrapped steps."""
    token = _may_load.set(allowed)
    try:
        yield
    finally:
        _may_load.reset(token)


def check_may_load() -> None:
    """Raise `ParameterError` unless the caller of `load` has asked for wrapped steps."""
    if not _may_load.get():
        raise ParameterError(
            "this step runs Albumentations. If you trust the file, load it with wrap=True."
        )


@cache
def library() -> Any:
    """Return the module `albumentations`, without the request to PyPI that importing it makes."""
    quiet = {"NO_ALBUMENTATIONS_UPDATE": "1"}
    return opencv.require_quietly("albumentations", "albumentations", "wrap=True", **quiet)


@cache
def _transforms() -> dict[str, Any]:
    module = library()
    return {
        key: cls
        for key, cls in vars(module).items()
        if isinstance(cls, type) and issubclass(cls, module.BasicTransform)
        if key != "Lambda" and cls.__module__ != module.BasicTransform.__module__
    }


def usual_chance(name: str) -> float:
    """Return the default of a transform's `p`."""
    cls = _transforms().get(name)
    return float(inspect.signature(cls.__init__).parameters["p"].default) if cls else 1


def make(name: str, params: Mapping[str, Any]) -> Any:
    """Return a transform of the library's own, or raise `ParameterError`."""
    if (cls := _transforms().get(name)) is None:
        raise ParameterError("only the single transforms of Albumentations 2.0 can be wrapped")
    if params.get("reference_images"):
        raise ParameterError(
            "reference_images cannot be saved. Give them in the column that metadata_key names."
        )
    # A file also holds the arguments of the base classes, which the class itself works out.
    own, *inherited = (inspect.signature(base.__init__).parameters for base in cls.__mro__)
    if unknown := sorted(set(params).difference(own, *inherited)):
        raise ParameterError(f"the parameters {unknown} are unknown to Albumentations")
    try:
        return cls(**{key: params[key] for key in params if key in own} | {"p": 1})
    except (TypeError, ValueError) as error:
        raise ParameterError(f"Albumentations refuses it: {' '.join(str(error).split())}") from None


def draw(transform: Any, key: int, data: dict[str, Any]) -> dict[str, Any]:
    """Seed a transform, and return what it draws for `data`."""
    transform.set_random_state(np.random.default_rng(key), random.Random(key))
    opencv.library().setRNGSeed(key >> 33)  # each thread has its own
    drawn: dict[str, Any] = transform.update_transform_params(transform.get_params(), data)
    return drawn | dict(transform.get_params_dependent_on_data(params=drawn, data=data))


def applied(transform: Any, drawn: dict[str, Any], target: str, value: Array) -> Any:
    """Return one target, such as "image" or "bboxes", after a transform with these draws."""
    return transform.apply_with_params(drawn, **{target: value})[target]


def as_mask(mask: Array, fill: Any = 0) -> Array:
    """Return a copy of a mask in a dtype that OpenCV takes, and that can hold `fill`."""
    if mask.dtype.kind in "iu" and mask.dtype.itemsize > 2:
        fits = min(mask.min(), np.min(fill)) >= -(2**15) and max(mask.max(), np.max(fill)) < 2**15
        return mask.astype(np.int16 if fits else np.float64)
    return mask.astype(_STAND_INS.get(mask.dtype.name, mask.dtype))


def set_limits(transform: Any, hides_points: bool, **box_limits: float) -> None:
    """Tell a transform what a `Compose` would: which boxes and points its holes remove."""
    core = library().core
    boxes = core.bbox_utils.BboxParams("albumentations", **box_limits)
    points = core.keypoints_utils.KeypointParams("xy", remove_invisible=hides_points)
    transform.set_processors(
        {
            "bboxes": core.bbox_utils.BboxProcessor(boxes),
            "keypoints": core.keypoints_utils.KeypointsProcessor(points),
        }
    )

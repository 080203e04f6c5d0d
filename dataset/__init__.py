"""Sources of samples, the stages that follow them, and the loader that runs them."""

from pixelmill.dataset import stages as _stages  # noqa: F401 (importing them registers them)
from pixelmill.dataset.base import Dataset
from pixelmill.dataset.loader import Loader
from pixelmill.dataset.sources.arrays import Arrays
from pixelmill.dataset.sources.folder import ImageFolder

__all__ = ["Arrays", "Dataset", "ImageFolder", "Loader"]

from pixelmill.dataset._exports_sources import *  # noqa: F403
from pixelmill.dataset._exports_stages import *  # noqa: F403
from pixelmill.dataset._exports_tensor import *  # noqa: F403

"""Sources of samples, the stages that follow them, and the loader that runs them."""

from pixelmill.dataset import stages as _stages  # noqa: F401 (importing them registers them)
from pixelmill.dataset.adapters.adapters import feed_trainer, to_accelerate, to_ray, to_torch
from pixelmill.dataset.cache import stage as _cache  # noqa: F401
from pixelmill.dataset.core.base import Dataset
from pixelmill.dataset.loader.loader import Loader
from pixelmill.dataset.loader.statistics import statistics
from pixelmill.dataset.order import epochs as _epochs  # noqa: F401
from pixelmill.dataset.order import group as _group  # noqa: F401
from pixelmill.dataset.order import instances as _instances  # noqa: F401
from pixelmill.dataset.order import parts as _parts  # noqa: F401
from pixelmill.dataset.order import shard as _shard  # noqa: F401
from pixelmill.dataset.order import tiles as _tiles  # noqa: F401
from pixelmill.dataset.order.mix import mix
from pixelmill.dataset.sources.arrays import Arrays
from pixelmill.dataset.sources.coco import Coco
from pixelmill.dataset.sources.folder import ImageFolder
from pixelmill.dataset.sources.huggingface import HuggingFace
from pixelmill.dataset.sources.labelme import Labelme
from pixelmill.dataset.sources.mask_folder import MaskFolder
from pixelmill.dataset.sources.parquet import Parquet
from pixelmill.dataset.sources.published import Cifar10, Cifar100, Mnist
from pixelmill.dataset.sources.stream import Stream
from pixelmill.dataset.sources.table import Table
from pixelmill.dataset.sources.tar import Tar
from pixelmill.dataset.sources.voc import Voc
from pixelmill.dataset.sources.wrap import Wrap
from pixelmill.dataset.sources.yolo import Yolo
from pixelmill.transforms.core import old_names as _old_names
from pixelmill.transforms.core import pickling as _pickling
from pixelmill.transforms.core import signatures as _signatures

__all__ = [
    "Arrays",
    "Cifar10",
    "Cifar100",
    "Coco",
    "Dataset",
    "HuggingFace",
    "ImageFolder",
    "Labelme",
    "Loader",
    "MaskFolder",
    "Mnist",
    "Parquet",
    "Stream",
    "Table",
    "Tar",
    "Voc",
    "Wrap",
    "Yolo",
    "feed_trainer",
    "mix",
    "statistics",
    "to_accelerate",
    "to_ray",
    "to_torch",
]

_pickling.pickle_exports(__name__)
_old_names.install_old_names(__name__)
_signatures.tidy_exports(__name__)

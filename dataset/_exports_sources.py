"""Exports."""

from pixelmill.dataset.sources.coco import Coco
from pixelmill.dataset.sources.mask_folder import MaskFolder
from pixelmill.dataset.sources.published import Cifar10, Cifar100, Mnist
from pixelmill.dataset.sources.table import Table
from pixelmill.dataset.sources.tar import Tar
from pixelmill.dataset.sources.voc import Voc
from pixelmill.dataset.sources.wrap import Wrap
from pixelmill.dataset.sources.yolo import Yolo

__all__ = [
    "Cifar10",
    "Cifar100",
    "Coco",
    "MaskFolder",
    "Mnist",
    "Table",
    "Tar",
    "Voc",
    "Wrap",
    "Yolo",
]

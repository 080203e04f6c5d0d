"""Exports."""

from pixelmill.serialization.importers.albumentations import from_albumentations
from pixelmill.serialization.importers.pretrained import from_pretrained
from pixelmill.serialization.importers.torchvision import from_torchvision

__all__ = ["from_albumentations", "from_pretrained", "from_torchvision"]

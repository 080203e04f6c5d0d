"""Saves and loads ops, pipelines and dataset chains as JSON, and imports other libraries' own."""

from pixelmill.serialization.files import dumps, load, loads, save
from pixelmill.serialization.importers.albumentations import from_albumentations
from pixelmill.serialization.importers.mindspore import from_mindspore
from pixelmill.serialization.importers.pretrained import from_pretrained
from pixelmill.serialization.importers.torchvision import from_torchvision
from pixelmill.serialization.json_schema import json_schema
from pixelmill.serialization.onnx_export.export import to_onnx
from pixelmill.serialization.parsing import Limits
from pixelmill.transforms.core import signatures as _signatures
from pixelmill.transforms.core.errors import FormatError

__all__ = [
    "FormatError",
    "Limits",
    "dumps",
    "from_albumentations",
    "from_mindspore",
    "from_pretrained",
    "from_torchvision",
    "json_schema",
    "load",
    "loads",
    "save",
    "to_onnx",
]

_signatures.tidy_exports(__name__)

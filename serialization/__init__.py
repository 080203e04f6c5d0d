"""Saves and loads ops, pipelines and dataset chains as JSON, and imports other libraries' own."""

from pixelmill.serialization.files import dumps, load, loads, save
from pixelmill.serialization.importers.mindspore import from_mindspore
from pixelmill.serialization.parsing import Limits
from pixelmill.transforms.errors import FormatError

__all__ = ["FormatError", "Limits", "dumps", "from_mindspore", "load", "loads", "save"]

from pixelmill.serialization._exports_presets import *  # noqa: F403

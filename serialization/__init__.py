"""Saves and loads ops, pipelines and dataset chains as JSON."""

from pixelmill.serialization.files import dumps, load, loads, save
from pixelmill.transforms.errors import FormatError

__all__ = ["FormatError", "dumps", "load", "loads", "save"]

from pixelmill.serialization._exports_presets import *  # noqa: F403

"""Exports."""

from pixelmill.serialization.json_schema import json_schema

__all__ = ["json_schema"]

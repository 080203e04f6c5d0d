"""Exports."""

from pixelmill.dataset.statistics import statistics

__all__ = ["statistics"]

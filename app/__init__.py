"""Fast, exact image preprocessing. See `transforms`, `dataset` and `serialization`."""

__version__ = "0.1.0"

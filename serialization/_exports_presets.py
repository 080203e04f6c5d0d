"""Exports."""

__all__: list[str] = []

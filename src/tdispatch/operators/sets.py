"""Unique elements, and membership."""

__all__: list[str] = []

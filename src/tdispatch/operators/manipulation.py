"""Rearranging and repeating elements."""

__all__: list[str] = []

"""Picking elements by index tensors."""

__all__: list[str] = []

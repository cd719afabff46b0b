"""Means and spreads."""

__all__: list[str] = []

"""The standard's constants."""

__all__: list[str] = []

"""DLPack."""

__all__: list[str] = []

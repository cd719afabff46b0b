"""What the standard lets a library ask about this one."""

__all__: list[str] = []

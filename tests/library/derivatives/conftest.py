from gradient_tools import device, lib  # noqa: F401 (fixtures)

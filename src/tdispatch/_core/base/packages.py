"""Which package a class or a function comes from."""


def package_of(module_name: object) -> str:
    """A `__module__` need not be a string."""
    return str(module_name).partition(".")[0]

from scratch import box, define, every, leaf, lib, x  # noqa: F401 (fixtures)

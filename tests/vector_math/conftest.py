from scratch import every  # noqa: F401 (a fixture)

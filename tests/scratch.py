"""Fixtures for tests that register: each gets a namespace of its own, and leaves nothing behind."""

import itertools

import numpy as np
import pytest

import tdispatch as td

_numbers = itertools.count()


class Box:
    """The array of a bare backend: it has a shape and a dtype, and no arithmetic."""

    def __init__(self, values):
        self.values = np.array(values)
        self.shape, self.dtype = self.values.shape, self.values.dtype


def register_box():
    return td.register_backend("Box", array_type=Box, from_host=Box, to_host=lambda b: b.values)


def fresh_namespace():
    return f"scratch{next(_numbers)}"


@pytest.fixture
def lib():
    with td.library.Library(fresh_namespace(), "DEF") as library:
        yield library


@pytest.fixture
def every():
    """A library for fallbacks, and for kernels of other namespaces."""
    with td.library.Library("_", "IMPL") as library:
        yield library


@pytest.fixture
def define(lib):
    """`define(schema, kernel, key)` returns all the overloads of the schema's name."""

    def define(schema, kernel=None, key="CPU", **options):
        name = lib.define(schema)
        if kernel is not None:
            lib.impl(name, kernel, key, **options)
        return getattr(getattr(td.ops, lib.ns), name.partition(".")[0])

    return define


@pytest.fixture
def box():
    with register_box():
        yield Box


@pytest.fixture
def x():
    return td.asarray([1.0, 2.0, 3.0])


@pytest.fixture
def leaf():
    return td.asarray([1.0, 2.0, 3.0], requires_grad=True)

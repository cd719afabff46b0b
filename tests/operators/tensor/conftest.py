import array_api_strict
import numpy as np
import pytest

import tdispatch as td


class Box:
    """The array of a bare backend."""

    def __init__(self, values):
        self.values, self.shape, self.dtype = values, values.shape, values.dtype


@pytest.fixture(scope="module")
def strict():
    array_type = type(array_api_strict.asarray(0))
    with td.register_backend("Strict", array_type=array_type, xp=array_api_strict):
        yield "strict"


@pytest.fixture
def boxed():
    """Registers a bare backend with the given fields, and returns a tensor on it."""
    handles = []

    def make(values, **fields):
        handles.append(td.register_backend("Boxed", array_type=Box, from_host=Box, **fields))
        return td.asarray(Box(np.asarray(values)))

    yield make
    for handle in handles:
        handle.close()

"""A pickle is stored data: the file here was written by release 0.1, and is never written again."""

import importlib
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tdispatch as td

STORED = Path(__file__).with_name("written_by_0.1.pickle")
DTYPES = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
]


class Recording(pickle.Unpickler):
    def __init__(self, file):
        super().__init__(file)
        self.names = set()

    def find_class(self, module, name):
        self.names.add((module, name))
        return super().find_class(module, name)


@pytest.fixture
def stored():
    return pickle.loads(STORED.read_bytes())


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_comes_back(stored, dtype):
    expected = np.arange(-2, 4).reshape(2, 3).astype(dtype)
    assert_array_equal(stored["dtypes"][dtype].numpy(), expected, strict=True)


def test_a_strided_view_a_number_and_an_empty_tensor_come_back(stored):
    view = np.arange(24.0).reshape(4, 6).T[::-2, 1:]
    assert_array_equal(stored["view"].numpy(), view, strict=True)
    assert_array_equal(stored["0-d"].numpy(), np.array(1.5 - 2j), strict=True)
    assert_array_equal(stored["empty"].numpy(), np.empty((0, 3), np.int8), strict=True)


def test_a_leaf_that_required_grad_gets_one(stored):
    x = stored["requires_grad"]
    td.sum(x * x).backward()
    assert x.grad.tolist() == [2.0, -4.0]


def test_a_meta_tensor_comes_back_without_data(stored):
    x = stored["meta"]
    assert (x.device, x.shape, x.dtype) == ("meta", (10**6, 10**6), td.float32)


def test_operators_come_back_as_themselves(stored):
    expected = [td.add, td.add.default, td.add.out, td.ops.core.add_, td.linalg.svd, td.fft.rfft]
    assert list(map(id, stored["operators"])) == list(map(id, expected))


def test_it_names_only_what_is_public():
    with STORED.open("rb") as file:
        reader = Recording(file)
        reader.load()
    assert reader.names == {("numpy", "ndarray"), ("tdispatch.library", "get_operator")}
    for module, name in reader.names:
        assert name in importlib.import_module(module).__all__

"""Tests of the CUDA backend: on the GPU if there is one, and else on its stand-in.

The stand-in patches CuPy for good, so these have a process of their own. They need only what a bare
GPU machine has. A test that needs more takes one of these fixtures, and is skipped with its reason.
"""

from gpu import machine as stand_in

# isort: split
import cupy
import pytest

import tdispatch as td


def pytest_addoption(parser):
    parser.addoption("--shard", default="1/1", metavar="I/N", help="run the Ith of N parts")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    part, count = map(int, config.getoption("shard").split("/"))
    items[:] = items[part - 1 :: count]


@pytest.fixture
def machine():
    """What only the stand-in can see: launches, copies and waits."""
    if stand_in is None:
        pytest.skip("needs the stand-in")
    return stand_in


@pytest.fixture
def second_gpu():
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs a second GPU")
    return "cuda:1"


@pytest.fixture
def lib():
    with td.library.Library("mine", "DEF") as lib:
        yield lib


@pytest.fixture(autouse=True)
def _finished():
    """No test's work is still running when the next one takes its memory."""
    yield
    for index in range(cupy.cuda.runtime.getDeviceCount()):
        cupy.cuda.Device(index).synchronize()

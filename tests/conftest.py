"""What is checked or put back after each file of tests."""

import gc
import sys

import pytest

from tdispatch._core.base.keys import all_layers, remove_layer
from tdispatch.backends.registration import giving_way
from tdispatch.library import registry

PEERS = {"array_api_compat", "array_api_extra", "autograd", "cupy", "dask", "distributed"}
PEERS |= {"einops", "jax", "numba", "numexpr", "sklearn", "torch"}


def pytest_collection_finish():
    """Many tests collect garbage or look for referrers, and would walk all of pytest's objects."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True, scope="module")
def _frozen_again():
    """A test that froze objects of its own has thawed pytest's with them."""
    yield
    if not gc.get_freeze_count():
        pytest_collection_finish()


@pytest.fixture(autouse=True, scope="module")
def _without_peers(request):
    """`make test-peers` leaves them in .venv, where a test that needs one would pass unnoticed."""
    yield
    if not any(item.path.parent.name == "peers" for item in request.session.items):
        assert not PEERS & sys.modules.keys(), "a test that needs a peer belongs in tests/peers"


@pytest.fixture(autouse=True, scope="module")
def _as_before_fast_math():
    """The first `fast_math` adds a layer for good, which the tests of keys and tables would see."""
    yield
    layer = sys.modules.get("tdispatch.vector_math.layer")
    if layer is not None and layer._library is not None:
        layer._library.close()
        layer._library, layer._is_complete = None, False
        if layer.KEY in all_layers():
            remove_layer(layer.KEY)
        registry.changed()


@pytest.fixture(autouse=True, scope="module")
def _as_before_sparse():
    """The first sparse array adds a backend and its operators, which those tests would see too."""
    yield
    for close in list(giving_way.values()):
        close()

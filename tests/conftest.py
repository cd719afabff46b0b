"""The first `fast_math` adds a layer for good, which the tests of keys and tables would see."""

import sys

import pytest

from tdispatch._core.base.keys import all_layers, remove_layer
from tdispatch.library import registry


@pytest.fixture(autouse=True, scope="module")
def _as_before_fast_math():
    yield
    layer = sys.modules.get("tdispatch.vector_math.layer")
    if layer is not None and layer._library is not None:
        layer._library.close()
        layer._library, layer._is_complete = None, False
        if layer.KEY in all_layers():
            remove_layer(layer.KEY)
        registry.changed()

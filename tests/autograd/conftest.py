import array_api_strict
import pytest

import tdispatch as td


@pytest.fixture(params=["cpu", "strict"])
def device(request):
    if request.param == "cpu":
        yield "cpu"
        return
    array_type = type(array_api_strict.asarray(0))
    with td.register_backend("Strict", array_type=array_type, xp=array_api_strict):
        yield "strict"


@pytest.fixture
def lib():
    with td.library.Library("grads", "DEF") as library:
        yield library

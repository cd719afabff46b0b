import subprocess
import sys

import array_api_strict
import pytest

import tdispatch as td

info = td.__array_namespace_info__()


def test_listing_the_devices_imports_no_backend():
    script = (
        "import sys, tdispatch\n"
        "print(*tdispatch.__array_namespace_info__().devices(),"
        " *{'cupy', 'dask', 'jax'} & sys.modules.keys())"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.split() == ["cpu", "meta"]


def test_a_backend_is_listed_while_it_is_registered_with_the_dtypes_that_it_has():
    array_type = type(array_api_strict.asarray(0))
    lacking = {"float64": None}
    with td.register_backend(
        "Strict", array_type=array_type, xp=array_api_strict, overrides=lacking
    ):
        assert "strict" in info.devices()
        assert info.dtypes(device="strict", kind="real floating") == {"float32": td.float32}
    assert "strict" not in info.devices()


def test_the_defaults_are_what_functions_use():
    defaults = info.default_dtypes()
    assert td.zeros(1).device == info.default_device()
    assert td.zeros(1).dtype == defaults["real floating"]
    assert td.arange(1).dtype == defaults["integral"]
    assert td.asarray(1j).dtype == defaults["complex floating"]
    assert td.empty((1,) * info.capabilities()["max dimensions"]).size == 1


def test_the_dtypes_are_the_standards():
    assert info.dtypes().keys() == array_api_strict.__array_namespace_info__().dtypes().keys()


@pytest.mark.parametrize("question", [info.dtypes, info.default_dtypes])
def test_an_unknown_device_is_refused(question):
    with pytest.raises(ValueError, match="unknown device"):
        question(device="abacus")

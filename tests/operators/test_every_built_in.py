"""These walk the registry, so a new operator is covered as soon as it has samples."""

import array_api_strict
import pytest

import tdispatch as td
from tdispatch.library import registry
from tdispatch.testing import backend_checks, checks
from tdispatch.testing.cases import built_in_names, case_for

NAMES = built_in_names()
STRUCTURED = [name for name in NAMES if getattr(td.ops.core, name)._main()._forms]
STRICT_DTYPES = [name for name in checks.NAMES if name != "float16"]


@pytest.fixture(scope="module")
def strict():
    array_type = type(array_api_strict.asarray(0))
    with td.register_backend("Strict", array_type=array_type, xp=array_api_strict):
        yield "strict"


@pytest.mark.parametrize("name", NAMES)
def test_values_dtypes_errors_and_views_are_numpys(name):
    checks.check_against_numpy(case_for(name))


@pytest.mark.parametrize("name", [name for name in NAMES if not case_for(name).reads_values])
def test_meta_gives_the_cpus_shapes_dtypes_and_errors(name):
    checks.check_on_meta(case_for(name))


@pytest.mark.parametrize("name", STRUCTURED)
def test_out_and_in_place_forms_agree_with_the_functional_one(name):
    checks.check_forms(case_for(name))


@pytest.mark.parametrize("name", NAMES)
def test_first_and_second_derivatives_match_finite_differences(name):
    case = case_for(name)
    checked = checks.check_gradients(case)
    has_formula = case.op.table()["AutogradCPU"].origin == "Autograd"
    assert checked or not has_formula


def test_each_operator_has_a_formula_is_a_composite_or_is_declared_not_differentiable():
    origins = {
        op.name: op.table()["AutogradCPU"].origin
        for op in registry.all_operators()
        if op.schema.name.startswith("core::")
    }
    allowed = ("Autograd", "CompositeImplicitAutograd", "fallthrough")
    assert {name: origin for name, origin in origins.items() if origin not in allowed} == {}


@pytest.mark.parametrize("name", NAMES)
def test_the_portable_kernel_needs_nothing_but_the_standard(name, strict):
    case = case_for(name)
    assert backend_checks.check_on_backend(case, strict, STRICT_DTYPES)
    backend_checks.check_gradients_on_backend(case, strict)
    if name in STRUCTURED:
        checks.check_forms(case, strict, ["float64", "int64"])

"""These walk the registry, so a new operator is covered as soon as it has samples."""

import array_api_strict
import pytest
from walks import portable_names, walked_names

import tdispatch as td
from tdispatch.library import registry
from tdispatch.testing import backend_checks, checks
from tdispatch.testing.cases import built_in_names, case_for
from tdispatch.testing.samples import Case, call

NAMES = built_in_names()
WALKED = walked_names()
STRUCTURED = [name for name in WALKED if case_for(name).forms]
STRICT_DTYPES = [name for name in checks.NAMES if name != "float16"]
# The composites whose results do not depend smoothly on any tensor.
CONSTANT = [
    *("allclose", "empty_like", "from_dlpack", "isin"),
    *("linalg_matrix_rank", "ones_like", "zeros_like"),
]


def has_gradient(name):
    return name not in CONSTANT and case_for(name).op.table()["AutogradCPU"].origin != "fallthrough"


@pytest.fixture(scope="module")
def strict():
    array_type = type(array_api_strict.asarray(0))
    with td.register_backend("Strict", array_type=array_type, xp=array_api_strict):
        yield "strict"


@pytest.mark.parametrize("name", NAMES)
def test_values_dtypes_errors_and_views_are_numpys(name):
    checks.check_against_numpy(case_for(name), seeds=12 if name in WALKED else 3)


@pytest.mark.parametrize("name", [name for name in WALKED if not case_for(name).reads_values])
def test_meta_gives_the_cpus_shapes_dtypes_and_errors(name):
    checks.check_on_meta(case_for(name))


@pytest.mark.parametrize("name", STRUCTURED)
def test_out_and_in_place_forms_agree_with_the_functional_one(name):
    checks.check_forms(case_for(name))


@pytest.mark.parametrize("name", NAMES)
def test_first_and_second_derivatives_match_finite_differences(name):
    if has_gradient(name):
        checks.check_gradients(case_for(name))
    else:
        with pytest.raises(AssertionError, match="has a gradient to check"):
            checks.check_gradients(case_for(name))


@pytest.mark.parametrize(
    "check",
    [checks.check_against_numpy, checks.check_on_meta, checks.check_forms, checks.check_gradients],
)
def test_a_check_fails_if_every_sample_is_refused(check):
    unfit = Case("add", lambda draw: call(draw.array((2,)), draw.array((3,))))
    with pytest.raises(AssertionError, match="no sample of core::add"):
        check(unfit)


def test_the_walk_finds_the_built_ins():
    assert {"add", "linalg_svd", "fft_rfft", "special_expit", *CONSTANT} <= set(NAMES)
    assert {"add", "upsample_nearest2d"} <= set(STRUCTURED)


def test_each_operator_has_a_formula_is_a_composite_or_is_declared_not_differentiable():
    origins = {
        op.name: op.table()["AutogradCPU"].origin
        for op in registry.all_operators()
        if op.schema.name.startswith("core::")
    }
    allowed = ("Autograd", "CompositeImplicitAutograd", "fallthrough")
    assert len(origins) > len(NAMES)
    assert {name: origin for name, origin in origins.items() if origin not in allowed} == {}


@pytest.mark.parametrize("name", portable_names())
def test_the_portable_kernel_needs_nothing_but_the_standard(name, strict):
    case = case_for(name)
    assert backend_checks.check_on_backend(case, strict, STRICT_DTYPES)
    gradients = backend_checks.check_gradients_on_backend(case, strict, seeds=3)
    assert gradients or not has_gradient(name)
    if name in STRUCTURED:
        checks.check_forms(case, strict, ["float64", "int64"])


@pytest.mark.parametrize("name", [name for name in WALKED if case_for(name).by_scipy])
def test_a_library_with_nothing_but_the_standard_refuses_scipys_loops(name, strict):
    with pytest.raises(td.MissingKernelError, match="has no function for the ufunc"):
        backend_checks.check_on_backend(case_for(name), strict, STRICT_DTYPES)

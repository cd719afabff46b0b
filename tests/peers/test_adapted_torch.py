"""PyTorch as an adapted library, where the conformance suite's samples don't reach."""

import array_api_compat.torch
import numpy as np
import pytest
import torch
from backends import programs
from numpy.testing import assert_allclose, assert_array_equal

import tdispatch as td
from tdispatch.testing.conformance import judge


def adapted(**fields):
    return td.register_backend(
        "Torch", array_type=torch.Tensor, xp=array_api_compat.torch, **fields
    )


def moved(value):
    return td.asarray(value, device="torch") if isinstance(value, np.ndarray) else value


def same_storage(first, second):
    return first.untyped_storage().data_ptr() == second.untyped_storage().data_ptr()


@pytest.mark.parametrize("fields", [{}, {"aliases": True, "shares_memory": same_storage}])
def test_random_programs_of_views_and_writes_do_what_they_do_in_numpy(fields):
    with adapted(**fields):
        for seed in range(300):
            programs.check_program("torch", seed)
        found = programs.gradient_through_writes("torch").tolist()
    assert_allclose(found, programs.expected_gradient_through_writes())


@pytest.mark.parametrize(
    ("target", "source"),
    [np.s_[1:, :-1], np.s_[2::2, :-2:2], np.s_[::-1, :], np.s_[:0:-1, -2::-1], np.s_[::-1, :1]],
)
def test_a_write_reads_a_value_that_overlaps_it_first(target, source):
    expected = np.arange(18.0).reshape(9, 2)
    with adapted():
        x = moved(expected)
        x[target], expected[target] = x[source], expected[source]
        assert x.tolist() == expected.tolist()


HUGE = np.finfo(float).max
GAPS = np.array([-np.inf, 1, np.inf, np.nan, np.nan])
CORNERS = [
    ("floor_divide", np.array([7, -7, 0]), np.array([0, 2, 0])),
    ("floor_divide", 7, np.array([0, 2])),
    ("remainder", np.array([7, -7], "int8"), 0),
    ("remainder", np.array([[HUGE], [-HUGE], [5], [np.inf]]), np.tile([0.3, -7e-310, 0, 2], 4)),
    ("fmod", np.array([-128, 127, -7], "int8"), np.array([3, -128, 0], "int8")),
    ("fmax", 0.5, GAPS),
    ("heaviside", GAPS, 0.5),
    ("pow", np.tile([-0.0, -np.inf, 4], 8), -0.5),
    ("pow", np.array([0j, 1]), np.array([0j, 2])),
    ("pow", np.zeros(0, int), -3),
    ("searchsorted", GAPS, np.append(GAPS, 2), "left"),
    ("searchsorted", GAPS, np.append(GAPS, 2), "right"),
    ("count_nonzero", np.eye(2), ()),
]


@pytest.mark.parametrize("corner", CORNERS, ids=lambda corner: corner[0])
def test_where_pytorchs_own_function_differs_the_value_is_numpys(corner):
    name, *arguments = corner
    with adapted(), np.errstate(all="ignore"):
        found = getattr(np, name)(*map(moved, arguments))
        assert found.device == "torch"
        assert_array_equal(found.to_device("cpu"), getattr(np, name)(*arguments), strict=True)


@pytest.mark.parametrize(
    ("op", "dtype"), [(td.abs, "uint16"), (td.max, "complex64"), (td.sort, "complex128")]
)
def test_a_dtype_that_one_function_lacks_is_refused_or_goes_by_the_host(op, dtype):
    values = np.array([3, 1, 2], dtype)
    wanted = rf"{op.name}: .* Torch can't do this in {dtype}\. It says: .*to_device"
    with adapted(), pytest.raises(td.MissingKernelError, match=wanted):
        op(moved(values))
    with adapted(fallback="cpu"), pytest.warns(UserWarning, match="runs on the CPU"):
        assert op(moved(values)).tolist() == op(values).tolist()


def test_an_error_for_values_is_not_put_down_to_the_dtype():
    with adapted():
        with pytest.raises(torch.linalg.LinAlgError):
            td.linalg.inv(moved(np.ones((2, 2))))
        with pytest.raises(RuntimeError, match=r"^Integers to negative"):
            moved(np.array([2])) ** -1


def test_a_remainder_of_zero_has_the_divisors_sign():
    with adapted():
        found = moved(np.array([-4.0, 4])) % moved(np.array([2.0, -2]))
        assert td.signbit(found).tolist() == [False, True]


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft"])
def test_a_batch_of_no_signals_has_a_transform(name):
    values = np.ones((0, 8), "float32")
    with adapted():
        found = getattr(td.fft, name)(moved(values)).to_device("cpu")
    assert_array_equal(found, getattr(np.fft, name)(values), strict=True)


def test_a_half_precision_signal_may_be_longer_than_its_dtype_counts():
    with adapted():
        assert td.fft.ifft(moved(np.ones(70_000, "float16")))[0].item() == pytest.approx(1)


def test_the_suite_finds_a_function_that_ignores_strides():
    def exp(x):
        return torch.exp(x.as_strided(x.shape, torch.empty(x.shape).stride()))

    with adapted(overrides={"exp": exp}):
        verdict = judge("exp", "torch", ["float64"], 4)
    assert (verdict.status, "strided views" in verdict.detail) == ("failed", True)

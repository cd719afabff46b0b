"""NumPy answers a call that a built-in turns down, and never one in which a user's code failed."""

import pickle
from contextlib import nullcontext

import numpy as np
import pytest

import tdispatch as td

SUMS = [np.sum, td.Tensor.sum, np.add.reduce, lambda x: x.sum(out=None), lambda x: np.trace(x)]


def raising(error):
    def fail(*_args, **_kwargs):
        raise error

    return fail


FAILURES = [
    raising(ValueError("core::sum is broken")),
    raising(TypeError("core::sum is broken")),
    raising(np.exceptions.AxisError(5, 2, "core::sum")),
    lambda x, *_args, **_kwargs: td.reshape(x, 7),
    lambda x, *_args, **_kwargs: td.add(x, "one"),
]


class Passing(td.DispatchMode):
    def __dispatch__(self, op, args, kwargs):
        return op(*args, **kwargs)


@pytest.fixture
def matrix():
    return td.asarray([[1.0, 2.0], [3.0, 5.0]])


@pytest.mark.parametrize("call", SUMS)
@pytest.mark.parametrize("fail", FAILURES)
@pytest.mark.parametrize("place", ["a kernel", "a mode", "a kernel beneath a mode"])
def test_a_users_error_reaches_the_caller_after_one_attempt(place, fail, call, matrix):
    attempts = []

    def attempt(*args, **kwargs):
        attempts.append(None)
        return fail(*args, **kwargs)

    class Failing(td.DispatchMode):
        def __dispatch__(self, op, args, kwargs):
            return (attempt if op.name == "core::sum" and place == "a mode" else op)(
                *args, **kwargs
            )

    with (
        td.library.Library("_", "IMPL") as lib,
        nullcontext() if place == "a kernel" else Failing(),
    ):
        lib.impl("core::sum", attempt, "CPU")
        with pytest.raises((TypeError, ValueError), match="core::"):
            call(matrix)
    assert len(attempts) == 1


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("setitem", lambda x: np.pad(x, 1)),
        ("multiply", lambda x: np.einsum("ij,ij->ij", x, x)),
        ("multiply", lambda x: np.multiply(x, [1, 2])),
        ("multiply", lambda x: np.outer(x, x)),
        ("reshape", lambda x: x.reshape(1, 4)),
    ],
)
def test_so_does_one_from_within_a_composite(name, call, matrix):
    with td.library.Library("_", "IMPL") as lib:
        lib.impl(f"core::{name}", raising(ValueError(f"core::{name} is broken")), "CPU")
        with pytest.raises(ValueError, match="is broken"):
            call(matrix)


def test_a_mode_that_makes_a_call_unfit_has_failed(matrix):
    class Halving(td.DispatchMode):
        def __dispatch__(self, op, args, kwargs):
            return op(args[0].astype("float16"), *args[1:], **kwargs)

    with Halving(), pytest.raises(TypeError, match="float16"):
        np.linalg.inv(matrix)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.pad(x, 1, mode="mean"),
        lambda x: np.ravel(x, order="K"),
        lambda x: x.flatten("A"),
        lambda x: np.linalg.qr(x, mode="r"),
        lambda x: np.sum(x, dtype=object),
        lambda x: np.var(x, dtype=int),
    ],
)
def test_numpy_answers_what_only_it_takes_whatever_the_call_passes_through(call, matrix):
    expected = call(matrix.numpy())
    np.testing.assert_array_equal(call(matrix), expected)
    with Passing(), Passing(), td.profile():
        np.testing.assert_array_equal(call(matrix), expected)


def test_a_refusal_is_a_plain_error_that_can_be_pickled(matrix):
    with pytest.raises(ValueError, match="core::reshape") as raised:
        td.reshape(matrix, 7)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), copy.args) == (ValueError, raised.value.args)


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize(
    ("call", "ours"),
    [
        (lambda x: x.sum(dim=0), "axis"),
        (lambda x: x.mean(0, keepdim=True), "keepdims"),
        (lambda x: x.cumsum(dim=0), "axis"),
        (lambda x: x.squeeze(dim=0), "axis"),
        (lambda x: x.var(unbiased=False), "ddof"),
        (lambda x: td.concat([x, x], dim=0), "axis"),
        (lambda x: td.special.softmax(x, dim=0), "axis"),
    ],
)
def test_pytorchs_keyword_is_answered_with_numpys(call, ours, matrix, requires_grad):
    with pytest.raises(TypeError, match=f"is spelled '{ours}'"):
        call(matrix.requires_grad_(requires_grad))


def test_a_call_that_numpy_does_not_take_is_not_blamed_on_its_gradient(matrix):
    matrix.requires_grad_()
    with pytest.raises(TypeError, match="axes"):
        matrix.sum(axes=0)
    with pytest.raises(td.AutogradError, match="would lose the gradient"):
        matrix.sum(dtype=np.longdouble)

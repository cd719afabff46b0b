"""Every built-in, on arguments that are wrong, vast or odd: a sound result or an ordinary error."""

import random

import hostile
import numpy as np
import pytest
from walks import walked_names

import tdispatch as td
from tdispatch.library import registry
from tdispatch.testing.cases import built_in_names

LEFT_OUT = {f"core::{name}" for name in {*built_in_names()} - {*walked_names()}}
OPERATORS = [
    op
    for op in registry.all_operators()
    if op.name.startswith("core::") and op.schema.name not in LEFT_OUT
]
REFUSALS = (TypeError, ValueError, IndexError, ArithmeticError, MemoryError, RecursionError)
REFUSALS += (td.MissingKernelError, td.AutogradError, BufferError)
# These would do as they are asked: make a view of each of 2**60 rows, or transform 2**64 points.
ENDLESS = ("core::unstack", "core::fft_")


def is_modest(value):
    if isinstance(value, list):
        return len(value) < 64
    return not isinstance(value, td.Tensor) or max(value.shape, default=0) < 100


@pytest.mark.parametrize("op", OPERATORS, ids=str)
def test_a_built_in_gives_a_readable_result_or_refuses(op):
    rng = random.Random(op.name)
    refusals = (*REFUSALS, AttributeError) if op.name == "core::from_dlpack" else REFUSALS
    for _ in range(30):
        with hostile.quietly():
            arguments = hostile.arguments_for(op, rng)
            if op.name.startswith(ENDLESS) and not all(map(is_modest, arguments)):
                continue
            try:
                results = op.call_boxed(arguments)
            except refusals:
                continue
        for result in results if isinstance(results, tuple | list) else [results]:
            if isinstance(result, td.Tensor) and result.device == "cpu" and result.size < 10_000:
                assert result.detach().numpy().copy().nbytes == result.size * result.dtype.itemsize


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_64_dimensions_work_and_65_are_refused(device):
    shape = (1,) * 62 + (2, 2)
    x = td.ones(shape, device=device)
    for result in (
        x + x,
        x @ x,
        x.mT,
        x.sum(0, keepdims=True),
        td.isclose(x, 1),
        td.full(shape, x),
    ):
        assert result.shape == shape
    assert td.broadcast_shapes(shape, 2, (3, 1, 1)) == (*shape[:61], 3, 2, 2)
    for call in (lambda: td.ones((1, *shape)), lambda: x[None], lambda: td.stack([x])):
        with pytest.raises((ValueError, IndexError), match="64 dimensions"):
            call()


def test_indexing_refuses_a_result_of_more_than_64_dimensions():
    x, indices = td.ones((1,) * 64), td.zeros((1,) * 63, dtype="int64")
    for call in (lambda: td.take(x, indices, 1), lambda: x[indices], lambda: x[:, indices]):
        with pytest.raises((IndexError, ValueError), match="dimensions"):
            call()


@pytest.mark.parametrize("ndim", [32, 33, 64])
def test_an_index_has_a_gradient_in_any_number_of_dimensions(ndim):
    ones = (1,) * (ndim - 1)
    for shape, index_shape in (((2, *ones), (3,)), ((2,), (3, *ones))):
        x = td.ones(shape, dtype="float16").requires_grad_()
        td.sum(td.take(x, td.asarray([1, 0, -1]).reshape(index_shape), 0)).backward()
        assert x.grad.reshape(-1).tolist() == [1, 2]


def test_a_message_does_not_repeat_all_of_a_very_long_argument(x):
    many = (0,) * 10_000
    for call in (
        lambda: td.sum(x, many),
        lambda: td.flip(x, many),
        lambda: td.permute_dims(x, many),
        lambda: td.roll(x, many, many[1:]),
        lambda: td.ops.core.getitem(x, list(many)),
        lambda: td.zeros((10**30,) * 60),
    ):
        with pytest.raises((TypeError, ValueError), match=r", \.\.\.[])]") as refusal:
            call()
        assert len(str(refusal.value)) < 500


def test_a_size_that_overflows_is_refused():
    longest = td.broadcast_to(td.ones(1, dtype="int8"), (np.iinfo(np.intp).max,))
    for call in (
        lambda: td.cumulative_sum(longest, dtype="int8", include_initial=True),
        lambda: td.concat([longest, longest]),
        lambda: longest[:, None] + longest,
        lambda: td.repeat(longest, 2),
        lambda: longest.astype("int64"),
    ):
        with pytest.raises(ValueError, match=r"too (big|large)"):
            call()

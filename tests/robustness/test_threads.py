"""Threads that share tensors, large enough that kernels let go of the GIL."""

import contextlib
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tdispatch as td

SIZE = 40_000


@pytest.fixture(autouse=True)
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def race(*jobs, rounds):
    start = threading.Barrier(len(jobs))

    def repeat(job):
        start.wait()
        for number in range(rounds):
            job(number)

    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(repeat, jobs))


def test_backward_passes_through_one_graph_all_arrive():
    x = td.ones(SIZE).requires_grad_()
    loss = td.sum((x * 2)[::-1] * x)
    race(*[lambda _: loss.backward(retain_graph=True)] * 4, rounds=10)
    assert np.array_equal(x.grad.numpy(), np.full(SIZE, 4 * 40.0))


def test_a_graph_that_another_thread_frees_gives_its_gradient_or_an_error():
    x = td.ones(SIZE).requires_grad_()
    losses = [td.sum(x * x * x) for _ in range(20)]

    served = set()

    def job(number):
        try:
            (grad,) = td.autograd.grad(losses[number], [x])
        except td.AutogradError as error:
            assert "retain_graph" in str(error)  # noqa: PT017 (only a thread that lost raises)
        else:
            assert np.array_equal(grad.numpy(), np.full(SIZE, 3.0))
            served.add(number)

    race(job, job, job, rounds=len(losses))
    assert served


def test_writes_that_race_with_backward_all_arrive():
    """The gradient's values are unspecified here: even one element may be read half written."""
    x = td.ones(SIZE).requires_grad_()
    factors = [td.full((SIZE,), 3.0) for _ in range(20)]
    losses = [td.sum(x * factor) for factor in factors]

    def differentiate(number):
        (grad,) = td.autograd.grad(losses[number], [x])
        assert grad.shape == x.shape

    def overwrite(number):
        factors[number] *= 0

    race(differentiate, overwrite, overwrite, rounds=len(losses))
    assert not any(map(td.any, factors))


def test_an_out_that_threads_resize_at_once_takes_one_of_their_shapes():
    outs = [td.empty(0) for _ in range(60)]
    written, lengths = set(), set()

    def resizing(size):
        source = td.ones(size)

        def job(number):
            with contextlib.suppress(ValueError):  # the other thread has resized it
                td.sqrt(source, out=outs[number])
                written.add((number, size))

        return job

    def read(number):
        with contextlib.suppress(ValueError):
            lengths.add(td.concat([outs[number], td.ones(SIZE), outs[number] * 2]).size)

    race(resizing(SIZE), resizing(10_000), read, rounds=len(outs))
    assert written == {(number, out.size) for number, out in enumerate(outs)}
    assert all(td.sum(out).item() == out.size for out in outs)
    parts = (0, 10_000, SIZE)
    assert lengths
    assert lengths <= {first + SIZE + last for first in parts for last in parts}


@pytest.mark.parametrize("dtype", ["int16", "float64"])
def test_keys_that_change_while_they_are_sorted_still_give_a_permutation(dtype):
    rng = np.random.default_rng(0)
    states = [td.asarray(rng.integers(0, top, SIZE).astype(dtype)) for top in (2, 30_000)]
    keys = states[0].copy()

    def sort(_number):
        assert np.array_equal(np.sort(td.argsort(keys).numpy()), np.arange(SIZE))

    def write(_number):
        for state in states * 20:
            td.positive(state, out=keys)

    race(sort, write, rounds=8)

"""Each sample of each built-in, and its gradient, replayed on other values than the traced."""

import warnings
from functools import partial

import numpy as np
import pytest
from backends.libraries import immutable, strict, subclass
from long_draws import LongDraw
from replays import outcome
from walks import portable_names, walked_names

import tdispatch as td
from tdispatch._core.base.dtypes import NAMES
from tdispatch.library.trees import map_leaves
from tdispatch.testing.cases import case_for
from tdispatch.testing.draws import Draw
from tdispatch.testing.outcomes import leaves_of, on_device

SEEDS = 2


def varied(value, variant):
    """Other values in the same layout, valid wherever the first are."""
    if type(value) is float:
        return value * 1.125 if variant == 2 else value
    if isinstance(value, np.ndarray) and variant and value.flags.writeable:
        with np.errstate(all="ignore"):
            value[...] = value * 0.9375 if value.dtype.kind in "fc" else np.roll(value, 1)
    return value


def arguments(case, make_draw, variant, device):
    with warnings.catch_warnings(action="ignore"):
        call = case.sample(make_draw())
    args, kwargs = on_device(
        type(call)(*map_leaves(partial(varied, variant=variant), tuple(call))), device
    )
    return td.zeros(0), args, kwargs  # with a tensor among them, results stay tensors


def is_replayed(function, case, make_draw, device="cpu"):
    """Whether the call on other values was replayed. Either way, all is as in the plain call."""
    jitted = td.jit(function)
    for variant in (0, 0, 1, 2):
        replays = jitted.replays
        found = outcome(jitted, *arguments(case, make_draw, variant, device))
        expected = outcome(function, *arguments(case, make_draw, variant, device))
        if function.__name__ == "gradient":  # of which some steps are unused, and may be dropped
            assert found.pop("warnings") <= expected.pop("warnings")
        assert found == expected, (variant, found, expected)
    return replays


def calling(case):
    op, unset = case.op, case.unset

    def call(_, args, kwargs):
        result = op(*args, **kwargs)
        return td.zeros_like(result) if unset else result

    return call


def differentiating(case):
    call, prepare = calling(case), case.prepare

    def gradient(_, args, kwargs):
        def track(x):
            is_inexact = isinstance(x, td.Tensor) and x.dtype.kind in "fc"
            return (
                (inputs.append(x.detach().requires_grad_()) or inputs[-1].copy())
                if is_inexact
                else x
            )

        inputs, total = [], td.zeros(())
        args, kwargs = map_leaves(track, (args, kwargs))
        returned = call(_, prepare(td, *args) if prepare else args, kwargs)
        for result in leaves_of([returned, args[:1]]):
            if isinstance(result, td.Tensor) and result.requires_grad:
                total = total + td.sum(td.sin(abs(result))).to_device("cpu")
        if not total.requires_grad:
            return None
        return td.autograd.grad(total, inputs, materialize_grads=True)

    return gradient


@pytest.mark.parametrize("name", walked_names())
def test_a_built_in_replays_with_the_plain_calls_bits(name):
    case, replays = case_for(name), 0
    for dtype in NAMES:
        for seed in range(SEEDS if dtype in ("bool", "int64", "float32", "float64") else 1):
            replays += is_replayed(calling(case), case, partial(Draw, name, seed, dtype))
    assert replays


@pytest.mark.parametrize("name", [name for name in walked_names() if "bitwise" not in name])
def test_a_built_ins_gradient_replays_with_the_plain_calls_bits(name):
    case, replays = case_for(name), 0
    for dtype in ("float16", "float32", "float64", "complex128"):
        for seed in range(SEEDS):
            draw = partial(Draw, name, seed, dtype, smooth=True)
            replays += is_replayed(differentiating(case), case, draw)
    assert replays


@pytest.mark.parametrize("backend", [strict, immutable, subclass])
def test_every_built_in_and_its_gradient_replays_on_another_backend(backend):
    missed = []
    with backend():
        for name in portable_names():
            case = case_for(name)
            draws = (
                partial(Draw, name, seed, dtype, smooth=True)
                for seed in range(4)
                for dtype in ("float64", "int64")
            )
            if not any(is_replayed(differentiating(case), case, draw, "toy") for draw in draws):
                missed.append(name)
    assert missed == []


@pytest.mark.parametrize("name", walked_names())
def test_a_built_in_replays_on_long_arrays(name):
    case, replays = case_for(name), 0
    for seed, size in enumerate((20, 600, 9000)):
        draw = partial(LongDraw, name, seed, "int64" if "bitwise" in name else "float64", size)
        replays += is_replayed(calling(case), case, draw)
    assert replays or case.reads_values

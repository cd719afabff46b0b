"""Comparing a jitted function with the plain one: to the bit, and in what aliases what."""

import warnings

import numpy as np
from random_programs import draw_inputs, on_tdispatch, program

import tdispatch as td
from tdispatch.testing.outcomes import REFUSALS, leaves_of, to_numpy


def bits(value):
    """Equal for values of the same types, nesting, layouts and bits."""
    if isinstance(value, dict):
        return type(value), {key: bits(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return type(value), [bits(item) for item in value]
    if not isinstance(value, td.Tensor | np.ndarray | np.generic | float | complex):
        return type(value), value
    array = to_numpy(value)
    strides = [step for step, size in zip(array.strides, array.shape, strict=True) if size > 1]
    layout = array.dtype, array.shape, strides * (array.size > 0)
    return type(value), str(getattr(value, "device", "")), layout, array.tobytes()


def outcome(function, *args, **kwargs):
    """All that a caller can tell of a call: the result, the writes, the aliases, the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            returned = function(*args, **kwargs)
        except (*REFUSALS, ArithmeticError, td.AutogradError) as error:
            returned = type(error), str(error)
    tensors = [x for x in leaves_of([returned, args, kwargs]) if isinstance(x, td.Tensor)]
    on_cpu = [to_numpy(x) for x in tensors if x.device == "cpu"]
    return {
        "returned": bits(returned),
        "arguments": bits([args, kwargs]),
        "identities": [a is b for a in tensors for b in tensors],
        "overlaps": [np.shares_memory(a, b) for a in on_cpu for b in on_cpu],
        "writable": [x.flags.writeable for x in on_cpu],
        "warnings": {str(w.message) for w in caught if w.category is not td.JitWarning},
    }


def warmed(function, *args, **kwargs):
    """A strict jitted function that has a program for these arguments."""
    jitted = td.jit(function, strict=True)
    for _ in range(5):
        jitted(*args, **kwargs)
        if jitted.replays:
            return jitted
    raise AssertionError(f"{jitted} was not replayed")


def replayed(jitted, *args, **kwargs):
    """The result of a call, which must be a replay."""
    replays = jitted.replays
    result = jitted(*args, **kwargs)
    assert jitted.replays == replays + 1, "the function ran"
    return result


def assert_replays(function, make_arguments, seeds=(1, 2)):
    """Traced on `make_arguments(0)`, it replays on the others, and does as the plain call."""
    jitted = td.jit(function, strict=True)
    for seed in (0, 0, 0, *seeds):
        replays = jitted.replays
        assert outcome(jitted, *make_arguments(seed)) == outcome(function, *make_arguments(seed))
        assert not seed or jitted.replays == replays + 1, "the function ran"
    return jitted


def drawn(*shapes, dtype=float, device="cpu"):
    """For `assert_replays`: a tensor for each shape, and a float for each None."""

    def make(seed):
        normal = np.random.default_rng(seed).standard_normal
        return [
            float(normal()) if shape is None else td.asarray(normal(shape), dtype, device=device)
            for shape in shapes
        ]

    return make


def assert_program_replays(seed, device="cpu", steps=14):
    """One of `random_programs`, its gradient, and for some seeds its second derivative."""
    source = program(seed, steps)

    def forward(a, b):
        return on_tdispatch(source, a, b), a[1:], b

    def second(a, b):
        return td.sum(td.grad(lambda a: on_tdispatch(source, a, b.copy()))(a) ** 2)

    def make(variant):
        return [td.asarray(x, device=device) for x in draw_inputs(seed + 1000 * variant)]

    assert_replays(forward, make)
    assert_replays(td.value_and_grad(lambda a, b: forward(a, b)[0], (0, 1)), make)
    if seed % 4 == 1:
        assert_replays(td.grad(second), make)

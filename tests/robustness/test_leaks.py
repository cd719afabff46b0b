"""No call leaks memory or a reference, whether it works or fails."""

import contextlib
import gc
import sys
import tracemalloc
from collections import deque
from itertools import repeat, starmap

import numpy as np
import pytest
from hostile import quietly
from walks import walked_names

import tdispatch as td
from tdispatch._core.calls.timing_probes import EMPTY_KERNEL
from tdispatch.testing.cases import case_for
from tdispatch.testing.draws import Draw

MANY = 100_000
FEWER = 10_000  # for the paths that take many microseconds
# Under `make sanitize` Python counts no blocks, so memory is traced, and each call is far slower.
TRIES = 3  # a leak shows every time; what other threads allocate meanwhile does not
TRACED = sys.getallocatedblocks() == 0
# Python's cache of attributes keeps thousands of the names that C code makes anew for each look-up.
clear_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache
# NumPy 2.3's own `ndindex` keeps a reference to float64.
DTYPES = "?bhilBHILefFD" + "d" * (np.lib.NumpyVersion(np.__version__) >= "2.4.0")
SHARED = [None, True, False, (), 0, 1, *map(np.dtype, DTYPES), td.ones(1).device]


def fill_freelists():
    """So that they hold as much at each count, whatever ran before."""
    x = td.asarray([1.0], requires_grad=True)
    sizes = [16 * k for k in range(2, 9) for _ in range(2100 // k)]  # each has a list of its own
    return len([(x * x, td.empty(200)) for _ in range(2100)] + [td.empty(size) for size in sizes])


def growth(call, times, watched):
    """How many more blocks there are after `times` calls, and references to what is watched."""

    def measure():
        clear_caches()
        if not TRACED:  # the sanitizer's build has no freelists
            fill_freelists()
        gc.collect()  # a full one, which also empties Python's freelists
        blocks = len(tracemalloc.take_snapshot().traces) if TRACED else sys.getallocatedblocks()
        return np.array([blocks, sum(map(sys.getrefcount, watched))])

    call()
    with contextlib.ExitStack() as stack:
        gc.freeze()  # so that it is quick
        stack.callback(gc.unfreeze)
        if TRACED:
            tracemalloc.start()
            stack.callback(tracemalloc.stop)
        deque(starmap(call, repeat((), min(times, 100))), 0)  # fills the caches and the freelists
        before = measure()
        deque(starmap(call, repeat((), times)), 0)
        return abs(measure() - before).max()


def failing(error, fn, *args, **kwargs):
    try:
        fn(*args, **kwargs)
    except error:
        return
    raise AssertionError(f"it did not raise {error.__name__}")


class Passing(td.DispatchMode):
    def __dispatch__(self, op, args, kwargs):
        return op(*args, **kwargs)


class Square(td.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        ctx.result = x * x
        return ctx.result

    @staticmethod
    def backward(ctx, grad):
        return 2 * ctx.saved_tensors[0] * grad


def raising(*_args):
    raise KeyError


# Each path's number of calls, and the call. Its names are those of the fixture `names`.
PATHS = {
    "operator": (MANY, "x + x"),
    "scalar": (MANY, "td.multiply(x, 2.5)"),
    "ndarray": (MANY, "td.add(array, x)"),
    "numpy's ufunc": (MANY, "np.sin(x)"),
    "boxed": (MANY, "boxed([x, x])"),
    "out and overloads": (MANY, "td.add(x, x, out=out)"),
    "keywords and conversion": (MANY, "td.sum(x, axis=[0], keepdims=1)"),
    "view": (MANY, "x[1:]"),
    "write": (MANY, "out.__setitem__(0, 1.0)"),
    "tensor list": (MANY, "td.concat([x, x])"),
    "no elements": (MANY, "empty.copy()"),
    "meta": (MANY, "meta + meta"),
    "factory": (MANY, "td.zeros(3)"),
    "python kernel": (MANY, "on_tensors(x)"),
    "array kernel": (MANY, "on_arrays(x)"),
    "native kernel": (MANY, "native(x)"),
    "backend fallback": (MANY, "on_tensors(boxed_tensor)"),
    "layer and redispatch": (MANY, "under(layer, on_tensors)"),
    "mode": (MANY, "under(mode, on_tensors)"),
    "recorded": (MANY, "leaf * leaf"),
    "autograd fallback": (MANY, "on_tensors(leaf)"),
    "passed over": (MANY, "for_float32(x)"),
    "declined": (MANY, "declining(x)"),
    "declined by all": (FEWER, "failing(td.MissingKernelError, declines_all, x)"),
    "held kernel": (MANY, "holding(x)"),
    "mixed call": (FEWER, "sparse @ x"),
    "function": (FEWER, "Square.apply(leaf).sum().backward()"),
    "structured": (FEWER, "filled(x)"),
    "raising kernel": (MANY, "failing(KeyError, raises, x, [1, 2])"),
    "raising when recorded": (FEWER, "failing(KeyError, raises, leaf, [1, 2])"),
    "wrong shapes": (MANY, "failing(ValueError, td.add, x, empty)"),
    "wrong index": (MANY, "failing(IndexError, x.__getitem__, 9)"),
    "backward": (FEWER, "td.sum(leaf * leaf[0]).backward()"),
    "recorded write": (FEWER, "(leaf * x)[1:].__imul__(2.0)"),
    "resize": (FEWER, "td.sin(x, out=td.empty(0))"),
    "wrong type": (FEWER, "failing(TypeError, raises, array, 'text')"),
    "wrong keyword": (FEWER, "failing(TypeError, on_tensors, y=x)"),
    "no overload": (FEWER, "failing(TypeError, td.add, array)"),
    "two devices": (FEWER, "failing(ValueError, td.add, array, meta)"),
    "missing kernel": (FEWER, "failing(td.MissingKernelError, on_tensors, meta)"),
    "wrong result": (FEWER, "failing(TypeError, returns_none, x)"),
    "wrong out": (FEWER, "failing(ValueError, filled, empty, out=out)"),
    "failing backward": (FEWER, "failing(td.AutogradError, on_tensors(leaf[0]).backward)"),
}


@pytest.fixture
def names(define, lib, every, box, x, leaf):
    @td.library.structured(f"{lib.ns}::filled(Tensor x) -> Tensor", lib=lib)
    def filled(x):
        return td.TensorSpec(x.shape, x.dtype)

    def under(scope, op):
        with scope:
            op(x)

    def hand_on(keyset, op, x):
        return op.redispatch(keyset.below("Leaks"), x)

    def shadowed(name, **options):
        op = define(f"{name}(Tensor x) -> Tensor", np.negative)
        lib.impl(name, lambda x: NotImplemented, "CPU", **options)
        return op

    holding = define("holding(Tensor x) -> Tensor", np.negative)
    held = td.library.get_kernel(holding, "CPU")
    lib.impl("holding", lambda keyset, x: held.call_boxed(keyset, x), "CPU", with_keyset=True)
    filled.register_kernel("cpu", lambda x, *, out: out.fill(1), arrays=True)
    every.fallback(lambda op, x: x, "Box")
    with td.register_key("Leaks", above="Autograd"):
        every.fallback(hand_on, "Leaks", with_keyset=True)
        yield {
            "td": td,
            "np": np,
            "failing": failing,
            "under": under,
            "filled": filled,
            "x": x,
            "leaf": leaf,
            "array": np.ones(3),
            "out": td.ones(3),
            "empty": td.ones(0),
            "meta": td.ones(3, device="meta"),
            "boxed_tensor": td.asarray(box([1.0])),
            "boxed": td.add.default.call_boxed,
            "layer": td.include_keys("Leaks"),
            "mode": Passing(),
            "on_tensors": define("on_tensors(Tensor x) -> Tensor", lambda x: x),
            "on_arrays": define("on_arrays(Tensor x) -> Tensor", np.negative),
            "native": define(
                "native(Tensor x) -> ()", td.library.native(EMPTY_KERNEL, "(Tensor) -> ()")
            ),
            "raises": define("raises(Tensor x, int[] sizes) -> Tensor", raising),
            "for_float32": shadowed("for_float32", dtypes="float32"),
            "declining": shadowed("declining"),
            "declines_all": define("declines_all(Tensor x) -> Tensor", lambda x: NotImplemented),
            "holding": holding,
            "sparse": td.asarray(np.eye(3), device="sparse"),
            "Square": Square,
            "returns_none": define("returns_none(Tensor x) -> Tensor", lambda x: None),
        }


@pytest.mark.parametrize(("times", "code"), PATHS.values(), ids=PATHS)
def test_no_path_of_the_dispatcher_leaks(times, code, names):
    call = eval(f"lambda: {code}", names)
    times = 1000 if TRACED else times
    watched = [*gc.get_objects(), *names.values(), *SHARED]
    assert any(growth(call, times, watched) < 300 for _ in range(TRIES))


def test_a_leak_of_a_block_or_of_a_reference_would_be_seen(x):
    kept = []
    assert growth(lambda: kept.append(object()), 1000, []) >= 900
    assert growth(lambda: kept.append(x), 1000, [x]) >= 900


def as_tensors(value):
    if isinstance(value, list):
        return [as_tensors(item) for item in value]
    return td.asarray(value) if isinstance(value, np.ndarray) else value


@pytest.mark.parametrize("name", walked_names())
def test_no_built_in_leaks(name):
    case = case_for(name)
    for dtype in ("float64", "int8"):
        sample = case.sample(Draw(name, 0, dtype))
        args = as_tensors(list(sample.args))

        def call(args=args, kwargs=sample.kwargs, op=case.op):
            with contextlib.suppress(TypeError, ValueError, IndexError, ArithmeticError):
                op(*args, **kwargs)

        watched = [*args, *sample.kwargs.values(), case.op, *SHARED]
        with quietly():
            assert any(growth(call, 60, watched) < 40 for _ in range(TRIES))

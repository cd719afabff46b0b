"""The loops of the cases for kernels that take only some calls, sparse tensors and `Function`."""

from contextlib import ExitStack
from importlib import import_module
from typing import Any

import numpy as np

import tdispatch as td
from tdispatch.tools.bench.libraries import OURS, Library
from tdispatch.tools.bench.timing import Loop, loop_of

GROUP = "open kernels"
TEN_NS, ONE_US = "10 ns", "1 us"


def passed_on(dtypes: str | None, _libraries: list[Library], cleanup: ExitStack) -> dict[str, Loop]:
    """Two operators of `np.add`, so that one can have the kernel while the other has not."""
    lib = cleanup.enter_context(td.library.Library("tdispatch_bench", "FRAGMENT"))
    plain, shadowed = (
        td.library.elementwise(f"{lib.ns}::{name}", np.add, lib=lib) for name in ("plain", "other")
    )
    lib.impl("other", lambda x1, x2: NotImplemented, "CPU", dtypes=dtypes)
    return {
        OURS.name: loop_of("op(a, a)", {"op": shadowed, "a": td.ones(8)}),
        "without": loop_of("op(a, a)", {"op": plain, "a": td.ones(8)}),
        TEN_NS: lambda number: number * 10e-9,
    }


def sparse_product(_libraries: list[Library], _cleanup: ExitStack) -> dict[str, Loop]:
    bands = import_module("scipy.sparse").diags_array
    matrix, x = bands([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(100, 100)).tocsr(), np.ones(100)
    return {
        OURS.name: loop_of("A @ x", {"A": td.asarray(matrix), "x": td.asarray(x)}),
        "without": loop_of("A @ x", {"A": matrix, "x": x}),
        ONE_US: lambda number: number * 1e-6,
    }


def _square(xp: Any) -> Any:
    class Square(xp.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(ctx: Any, x: Any) -> Any:
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx: Any, grad: Any) -> Any:
            (x,) = ctx.saved_tensors
            return 2 * x * grad

    return Square


def function(statement: str, libraries: list[Library], _cleanup: ExitStack) -> dict[str, Loop]:
    return {
        library.name: loop_of(
            statement,
            {"Square": _square(library.xp), "x": library.asarray(np.ones(8)).requires_grad_()},
        )
        for library in libraries
        if library.name in (OURS.name, "PyTorch")
    }

"""What a backend gives that compiles its own kernels, as CUDA does. It is no public interface.

With one, an elementwise call is one kernel whatever its dtypes, and under `jit` so is a run of
them. Its arrays also have the strides that their shape rules give, so each view is a true view of
the library's.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tdispatch._core.calls.dispatch import Kernel, Operator

Array = Any
DType = np.dtype[Any]
Shape = tuple[int, ...]
# A formula; the numbers of its operands, with -1 for one that is left out; the dtypes that they
# are cast to; and those of its results.
Node = tuple[Any, tuple[int, ...], tuple[DType, ...], tuple[DType, ...]]


@dataclass(frozen=True)
class Generator:
    """A formula has a `name` and a `preamble`. Those of one kernel have at most one preamble.

    - `for_ufunc(ufunc)` and `formulas`, by the name of a built-in, give the formulas.
    - `kernel(inputs, nodes, outputs)` compiles them. Values are numbered: the inputs, and then the
      nodes' results. An input is its dtype and whether it is a number. An output is a value and the
      dtype that it is stored in. The kernel takes the inputs, and returns new arrays in C order.
    - `make(kernel, inputs, strides)` runs it for one result that lies otherwise, `launch(kernel,
      inputs, outputs)` into these arrays, and `write(kernel, inputs, target)` into one that may
      overlap the inputs.
    - `functions` replace the portable kernels of some built-ins. They get arrays that have not
      been cast, and numbers.
    - `steps` is filled by the adapter: for `jit`, the kernel behind each built-in with a formula,
      unless a fallback may run in its place.
    """

    for_ufunc: Callable[[np.ufunc], Any]
    formulas: Mapping[str, Any]
    kernel: Callable[
        [Sequence[tuple[DType, bool]], Sequence[Node], Sequence[tuple[int, DType]]], Any
    ]
    make: Callable[[Any, Sequence[Any], Shape], Array]
    launch: Callable[[Any, Sequence[Any], Sequence[Array]], None]
    write: Callable[[Any, list[Any], Array], None]
    overlaps: Callable[[Array, Array], bool]
    empty: Callable[[Shape, DType, Shape], Array]
    laid_out: Callable[[Array, Shape], Array]
    functions: Mapping[str, Callable[..., Array]]
    steps: dict[Operator, Kernel | None] = field(default_factory=dict)

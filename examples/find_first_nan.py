"""Stop at the operator that first makes a NaN, in forward or in backward.

The error is raised inside that call, so its traceback leads to the line at fault.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

import tdispatch as td


def has_nan(values: Iterable[Any]) -> bool:
    return any(
        has_nan(x) if isinstance(x, list | tuple) else td.isnan(x).any()
        for x in values
        if isinstance(x, list | tuple | td.Tensor | float)
    )


class FindNaN(td.DispatchMode):
    def __dispatch__(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        was_clean = not has_nan(args)  # asked first, since the operator may write to them
        result = op(*args, **kwargs)
        # What `empty` leaves in memory may look like anything.
        if was_clean and "empty" not in op.name and has_nan([result]):
            raise FloatingPointError(f"{op.name} made a NaN from {', '.join(map(str, args))}")
        return result


def entropy(p: td.Tensor) -> td.Tensor:
    """Wrong where a probability is 0, since 0 * log(0) is NaN."""
    return -td.sum(p * td.log(p))


def length(v: td.Tensor) -> td.Tensor:
    """Right at the origin, but its gradient there is NaN."""
    return td.sqrt(td.sum(v * v))


def main() -> None:
    for function, values in ((entropy, [0.5, 0.5, 0.0]), (length, [0.0, 0.0])):
        x = td.asarray(values, requires_grad=True)
        try:
            with np.errstate(all="ignore"), FindNaN():
                function(x).backward()
        except FloatingPointError as error:
            print(f"{function.__name__}: {error}")


if __name__ == "__main__":
    main()

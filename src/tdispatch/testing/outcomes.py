"""Running a call, and comparing what came of it with what came of another."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import tdispatch as td
from tdispatch.library.trees import map_leaves
from tdispatch.testing.samples import Call

REFUSALS = (IndexError, TypeError, OverflowError, np.linalg.LinAlgError, ValueError)


class Outcome(NamedTuple):
    call: Call  # as it was made, so with any writes
    returned: Any
    error: Exception | None
    warned: set[type[Warning]]


def run(
    fn: Callable[..., Any], call: Call, catching: tuple[type[Exception], ...] = REFUSALS
) -> Outcome:
    returned, error = None, None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            returned = fn(*call.args, **call.kwargs)
        except catching as refusal:
            error = refusal
    return Outcome(call, returned, error, {warning.category for warning in caught})


def on_device(call: Call, device: str) -> Call:
    """The call with tensors for its arrays. On the CPU they share the arrays' memory."""

    def convert(value: Any) -> Any:
        return td.asarray(value, device=device) if isinstance(value, np.ndarray) else value

    return Call(*map_leaves(convert, tuple(call)))


def leaves_of(value: Any) -> list[Any]:
    """Unlike `trees.leaves_of`, this leaves out None, and enters any kind of tuple or list."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in leaves_of(item)]
    return [] if value is None else [value]


def arrays_of(value: Any) -> list[Any]:
    return [leaf for leaf in leaves_of(value) if isinstance(leaf, np.ndarray | td.Tensor)]


def has_complex(call: Call) -> bool:
    return any(map(np.iscomplexobj, leaves_of(call)))


def to_numpy(value: Any) -> Any:
    is_tensor = isinstance(value, td.Tensor)
    return value.detach().to_device("cpu").numpy() if is_tensor else np.asarray(value)


def assert_same_refusal(found: Outcome, expected: Outcome) -> bool:
    """Both raised the same kind of error, or neither raised. True if they did."""
    if found.error is not None and expected.error is None:
        raise AssertionError(
            f"raised {found.error!r}, where no error was expected"
        ) from found.error
    if expected.error is not None:
        kinds = tuple(kind for kind in REFUSALS if isinstance(expected.error, kind))
        if not isinstance(found.error, kinds):
            raise AssertionError(
                f"expected {expected.error!r}, got {found.error or found.returned!r}"
            )
    return expected.error is not None


def assert_same(found: Any, expected: Any, *, exact: bool = False, values: bool = True) -> None:
    """The same nesting, shapes and dtypes, and with `values` the same or close elements."""
    ours, theirs = leaves_of(found), leaves_of(expected)
    assert len(ours) == len(theirs), f"{len(ours)} results, expected {len(theirs)}"
    for one, other in zip(ours, theirs, strict=True):
        one, other = (x if isinstance(x, td.Tensor) else np.asarray(x) for x in (one, other))
        assert one.shape == other.shape, f"shape {one.shape}, expected {other.shape}"
        assert one.dtype == other.dtype, f"dtype {one.dtype}, expected {other.dtype}"
        if values:
            _assert_values(to_numpy(one), to_numpy(other), exact or one.dtype.kind not in "fc")


def _assert_values(found: Any, expected: Any, exact: bool) -> None:
    wrong = _unequal(found, expected) if exact else _far_apart(found, expected)
    if wrong.any():
        first = tuple(np.argwhere(wrong)[0].tolist())
        values = f"{found[first]!s}, expected {expected[first]!s}"
        extent = f"{wrong.sum()} of {wrong.size} elements differ: {list(first)} is"
        error = AssertionError(f"{extent if found.ndim else 'the value is'} {values}")
        error.add_note(f"found {found!r}\nexpected {expected!r}")
        raise error


def _unequal(found: Any, expected: Any) -> Any:
    return (found != expected) & ((found == found) | (expected == expected))


def _far_apart(found: Any, expected: Any) -> Any:
    tolerance = float(np.finfo(expected.dtype).eps) ** 0.55
    finite = np.isfinite(expected)
    scale = float(np.max(np.abs(expected[finite].astype(complex)), initial=1))
    with np.errstate(all="ignore"):
        close = np.isclose(found, expected, tolerance, tolerance * scale, equal_nan=True)
    if expected.dtype.kind == "c":  # libraries differ on the parts of a complex infinity
        close = close | ~finite
    return ~close | (np.isfinite(found) != finite)

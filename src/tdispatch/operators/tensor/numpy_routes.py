"""Which of NumPy's functions are operators of ours, and for which arguments.

A route reads `operands / options`, by NumPy's names and in NumPy's order:

- An operand is passed by position, as a tensor. `*arrays` is a list of them, and `~x` may stay a
  Python number, which promotes weakly.
- An option is passed by name, `theirs:ours` by another name, and `~option` is an operand too.
- `option=value` is dropped if it has that value, or one of `a|b`.

A call with any other value or option has no route, nor has one that the operator refuses.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from tdispatch._core.protocols.numpy_overrides import PlainCall
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library.namespaces import ops
from tdispatch.library.operators import OverloadPacket
from tdispatch.operators._declare import core
from tdispatch.operators._numpy_counterparts import operand
from tdispatch.operators._rules import axis_index

_REDUCTION = "a / axis out=None keepdims"
_SUM = "a / axis dtype out=None keepdims"
_MOMENT = "a / axis dtype out=None ddof keepdims correction"
_LIKE = "/ dtype order=K subok=True shape=None device"
_CLOSE = "~a ~b / rtol atol equal_nan"
_SORT = "a / axis kind=None|stable order=None stable"
_FFT, _FFTN = "a / n axis norm out=None", "a / s axes norm out=None"

# NumPy hands these over only for `like=`, so the routes are for `tdispatch.numpy` alone.
MAKERS = {
    **dict.fromkeys(("empty", "zeros", "ones"), "/ shape dtype order=C device"),
    **dict.fromkeys(("asarray", "asanyarray"), "/ a:obj dtype order=None|K|A device copy"),
    "arange": "/ start stop step dtype device",
    "array": "/ object dtype copy order=None|K|A subok=False ndmin",
    "eye": "/ N:n_rows M:n_cols k dtype order=C device",
    "full": "/ shape ~fill_value dtype order=C device",
    **dict.fromkeys(("fft.fftfreq", "fft.rfftfreq"), "/ n d device"),
    "identity": "/ n:n_rows dtype",
}
ROUTES = {
    **dict.fromkeys(("all", "any", "argmax", "argmin", "max", "min", "amax", "amin"), _REDUCTION),
    **dict.fromkeys(("sum", "prod", "mean"), _SUM),
    **dict.fromkeys(("std", "var"), _MOMENT),
    **dict.fromkeys(("cumsum", "cumprod"), "a / axis dtype out=None"),
    **dict.fromkeys(("cumulative_sum", "cumulative_prod"), "x / axis dtype include_initial"),
    **dict.fromkeys(("sort", "argsort"), _SORT),
    **dict.fromkeys(("isclose", "allclose"), _CLOSE),
    **dict.fromkeys(("round", "around"), "a / decimals out=None"),
    **dict.fromkeys(("real", "imag"), "val /"),
    **dict.fromkeys(("tril", "triu"), "m / k"),
    **dict.fromkeys(("zeros_like", "ones_like"), f"a {_LIKE}"),
    "empty_like": f"prototype {_LIKE}",
    "full_like": f"a ~fill_value {_LIKE}",
    "array_equal": "a1 a2 / equal_nan=False",
    "astype": "x / dtype copy device",
    "broadcast_to": "array / shape subok=False",
    "clip": "a / ~a_min:min ~a_max:max out=None ~min ~max",
    "concatenate": "*arrays / axis out=None dtype casting",
    "copy": "a / order=K|C subok=False",
    "count_nonzero": "a / axis keepdims",
    "diag": "v / k",
    "diagonal": "a / offset axis1 axis2",
    "diff": "a / n axis ~prepend ~append",
    "dot": "a b / out=None",
    "expand_dims": "a / axis",
    "flip": "m / axis",
    "isin": "element test_elements / assume_unique=False invert",
    "linspace": "~start ~stop / num endpoint retstep=False dtype axis=0",
    "matrix_transpose": "x /",
    "moveaxis": "a / source destination",
    "nonzero": "a /",
    "outer": "a b / out=None",
    "pad": "array / pad_width mode constant_values",
    "ravel": "a / order",
    "repeat": "a ~repeats / axis",
    "reshape": "a / shape order=C copy",
    "roll": "a / shift axis",
    "searchsorted": "a v / side ~sorter",
    "squeeze": "a / axis",
    "stack": "*arrays / axis out=None dtype=None",
    "swapaxes": "a / axis1 axis2",
    "take": "a indices / axis out=None mode=raise",
    "take_along_axis": "arr indices / axis",
    "tensordot": "a b / axes",
    "tile": "A / reps:repetitions",
    "trace": "a / offset axis1 axis2 dtype out=None",
    "transpose": "a / axes",
    "unstack": "x / axis",
    "where": "condition ~x ~y /",
    **{f"unique_{kind}": "x /" for kind in ("all", "counts", "inverse", "values")},
    # Not `eig` and `eigvals`: NumPy's results are real where their values allow.
    **{f"linalg.{name}": "a /" for name in ("det", "inv", "slogdet")},
    **{f"linalg.{name}": "a / UPLO=L" for name in ("eigh", "eigvalsh")},
    **{f"linalg.{name}": "x1 x2 /" for name in ("matmul", "outer")},
    **{f"linalg.{name}": "x1 x2 / axis" for name in ("cross", "vecdot")},
    **{f"linalg.{name}": "x /" for name in ("matrix_transpose", "svdvals")},
    "linalg.cholesky": "a / upper",
    "linalg.diagonal": "x / offset",
    "linalg.matrix_norm": "x / keepdims ord",
    "linalg.matrix_power": "a / n",
    "linalg.matrix_rank": "A / tol=None hermitian=False ~rtol",
    "linalg.norm": "x / ord axis keepdims",
    "linalg.pinv": "a / rcond=None hermitian=False ~rtol",
    "linalg.qr": "a / mode",
    "linalg.solve": "a b /",
    "linalg.svd": "a / full_matrices compute_uv=True hermitian=False",
    "linalg.tensordot": "x1 x2 / axes",
    "linalg.trace": "x / offset dtype",
    "linalg.vector_norm": "x / axis keepdims ord",
    **{f"fft.{name}": _FFT for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")},
    **{f"fft.{name}": _FFTN for name in ("fftn", "ifftn", "rfftn", "irfftn")},
    **{f"fft.{name}": "x / axes" for name in ("fftshift", "ifftshift")},
    **MAKERS,
    # Methods whose arguments are not those of the function.
    "ndarray.astype": "a / dtype order=K casting=unsafe subok=True copy",
    "ndarray.copy": "a / order=C",
    "ndarray.flatten": "a / order",
}

_RENAMED = {
    "amax": "max",
    "amin": "min",
    "around": "round",
    "asanyarray": "asarray",
    "identity": "eye",
    "transpose": "permute_dims",
    **{f"linalg_{name}": name for name in ("matmul", "matrix_transpose", "tensordot", "vecdot")},
}
_LITERALS = {"None": None, "True": True, "False": False}


class Route(NamedTuple):
    target: Callable[..., Any]
    names: tuple[str, ...]  # all of NumPy's, in its order
    operands: dict[str, str]  # each one's mark
    options: dict[str, tuple[str, str]]  # each one's mark and our name
    fixed: dict[str, list[object]]

    def plain_call(self) -> PlainCall:
        """It passes a list for `~option` too. The operator refuses it, and `translate` is next."""
        options = {theirs: ours for theirs, (_, ours) in self.options.items()}
        count = len(self.operands)
        if isinstance(self.target, OverloadPacket):
            ours = [x.name for x in self.target.schema.arguments if not x.kwarg_only]
            while count < min(len(ours), len(self.names)):
                if options.get(self.names[count]) != ours[count]:
                    break
                count += 1
        return PlainCall(self.target, self.names, tuple(self.operands.values()), options, count)

    def translate(
        self, like: Tensor | None, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[list[Any], dict[str, Any]] | None:
        """The operator's arguments for NumPy's, or None. Lists go to the device of `like`."""
        given = dict(zip(self.names, args, strict=False), **kwargs)
        if len(given) != len(args) + len(kwargs) or not given.keys() >= self.operands.keys():
            return None
        operands = [operand(given.pop(name), like, mark) for name, mark in self.operands.items()]
        options = {}
        for name, value in given.items():
            if name in self.options:
                mark, ours = self.options[name]
                if ours in options:
                    return None
                options[ours] = operand(value, like, mark) if mark else value
            elif not any(_is(value, wanted) for wanted in self.fixed.get(name, ())):
                return None
        return operands, options


def call_by_route(
    name: str, like: Tensor | None, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """NotImplemented if the route does not take these arguments."""
    route = route_of(name)
    call = route.translate(like, args, kwargs)
    return NotImplemented if call is None else route.target(*call[0], **call[1])


def _is(value: object, wanted: object) -> bool:
    return value is wanted or (type(value) is str and value == wanted)


@cache
def route_of(name: str) -> Route:
    """The route of a name under `numpy`, such as "linalg.inv"."""
    short = name.removeprefix("ndarray.").replace(".", "_")
    target = _COMPOSED.get(short) or getattr(ops.core, _RENAMED.get(short, short))
    operands, _, rest = ROUTES[name].partition("/")
    route = Route(target, (), {}, {}, {})
    names = []
    for word in [*operands.split(), *rest.split()]:
        mark = word[0] if word[0] in "~*" else ""
        entry, _, value = word.removeprefix(mark).partition("=")
        theirs, _, ours = entry.partition(":")
        names.append(theirs)
        if value:
            route.fixed[theirs] = [_LITERALS.get(text, text) for text in value.split("|")]
        elif len(names) <= len(operands.split()):
            route.operands[theirs] = mark
        else:
            route.options[theirs] = (mark, ours or theirs)
    return route._replace(names=tuple(names))


def _swapaxes(x: Tensor, axis1: int, axis2: int) -> Any:
    first, second = (axis_index("permute_dims", axis, x.ndim) for axis in (axis1, axis2))
    axes = list(range(x.ndim))
    axes[first], axes[second] = second, first
    return core.permute_dims(x, axes)


def _array_equal(a1: Any, a2: Any) -> bool:
    same = core.equal(a1, a2) if np.shape(a1) == np.shape(a2) else False
    return bool(core.all(same))


def _scan(op: Callable[..., Any], x: Tensor, axis: int | None = None, dtype: Any = None) -> Any:
    return op(core.reshape(x, -1) if axis is None else x, axis=axis, dtype=dtype)


def _trace(x: Tensor, dtype: Any = None, **where: int) -> Any:
    return core.sum(core.diagonal(x, **where), -1, dtype)


def _pinv(a: Tensor, rtol: Any = 1e-15) -> Any:
    """NumPy's default is not the standard's, which it takes as `rtol=None`."""
    return ops.core.linalg_pinv(a, rtol)


def _qr(a: Tensor, mode: str = "reduced") -> Any:
    return NotImplemented if mode in ("r", "raw") else ops.core.linalg_qr(a, mode)


# Where NumPy's function is not one operator as it stands.
_COMPOSED: dict[str, Callable[..., Any]] = {
    "array_equal": _array_equal,
    "cumprod": partial(_scan, core.cumulative_prod),
    "cumsum": partial(_scan, core.cumulative_sum),
    "linalg_pinv": _pinv,
    "linalg_qr": _qr,
    "outer": lambda a, b: core.reshape(a, (-1, 1)) * core.reshape(b, -1),
    "swapaxes": _swapaxes,
    "trace": _trace,
}

from functools import partial
from typing import Any

import numpy as np

from tdispatch.operators._scipy import from_scipy
from tdispatch.testing.draws import Array, Draw, Shape
from tdispatch.testing.samples import Call, Function, call, samples

_VECTOR_ORDERS = (2, 2, 1, 0, 3, 0.5, -1, np.inf, -np.inf)
_MATRIX_ORDERS = ("fro", "nuc", None, 1, -1, 2, -2, np.inf, -np.inf)


def _shape(draw: Draw, *, square: bool = False) -> Shape:
    if draw.mistake():
        return draw.choice(((3,), (2, 3)))
    rows, columns = draw.shape(2, 2)
    batch = draw.choice(((), (), (2,))) if draw.smooth else draw.shape(0, 2)
    return (*batch, rows, rows if square else columns)


def _matrices(draw: Draw, *, square: bool = False) -> Array:
    return draw.array(_shape(draw, square=square), special=False)


def _with_unique_factors(draw: Draw) -> Array:
    """Of small integers, those with dependent columns or equal singular values are replaced."""
    x = _matrices(draw)
    if x.ndim > 1 and x.size and x.dtype.kind in "biu":
        values = np.linalg.svdvals(x)
        gaps = -np.diff(values, append=np.zeros_like(values[..., :1]))
        leading = np.linalg.svdvals(x[..., : values.shape[-1]])
        x[(gaps.min(axis=-1) < 1e-3) | (leading.min(axis=-1) < 1e-3)] = np.tri(*x.shape[-2:])
    return x


def _dominant(draw: Draw) -> Array:
    """Square, with a heavy diagonal: well conditioned, and positive definite in either triangle."""
    shape = _shape(draw, square=True)
    x = draw.array(shape, low=-1, high=1, special=False)
    if x.dtype == bool:
        x[...] = False
    if x.ndim > 1:
        diagonal = np.arange(min(shape[-2:]))
        x[..., diagonal, diagonal] = 5 + 3 * diagonal
    return x


def _adjoint(xp: Any, x: Any) -> Any:
    return xp.conj(xp.matrix_transpose(x))


def _hermitian(xp: Any, x: Any) -> tuple[Any]:
    return ((x + _adjoint(xp, x)) / 2,)


def _dyads(xp: Any, left: Any, right: Any) -> Any:
    """The outer product of each pair of columns, in which a common sign or phase cancels."""
    return left[..., :, None, :] * xp.conj(right)[..., None, :, :]


def _eigenpairs(xp: Any, results: Any) -> Any:
    values, vectors = results
    return values, _dyads(xp, vectors, vectors)


def _power_sums(xp: Any, values: Any) -> Any:
    return [xp.sum((values / 8) ** power, axis=-1) for power in (1, 2, 3)]


def _unordered_eigenpairs(xp: Any, results: Any) -> Any:
    values, vectors = results
    weighted = _dyads(xp, vectors, vectors) * values[..., None, None, :]
    return _power_sums(xp, values), xp.sum(weighted, axis=-1)


def _span(xp: Any, columns: Any) -> Any:
    return xp.matmul(columns, _adjoint(xp, columns))


def _singular_triples(xp: Any, results: Any) -> Any:
    (u, values, vh), count = results, results[1].shape[-1]
    v = _adjoint(xp, vh)
    triples = values, _dyads(xp, u[..., :count], v[..., :count])
    return triples, _span(xp, u[..., count:]), _span(xp, v[..., count:])


def _qr_factors(xp: Any, results: Any) -> Any:
    q, r = results
    count = min(r.shape[-2:])
    return _dyads(xp, q[..., :count], _adjoint(xp, r)[..., :count]), _span(xp, q[..., count:])


def _complex(x: Array) -> Array:
    return x.astype(np.result_type(x, np.complex64))


def _eig(x: Array) -> Any:
    return tuple(map(_complex, np.linalg.eig(x)))


def _pinv(x: Array, rtol: Any) -> Any:
    """With the standard's default, and with the same dtypes and errors for an empty matrix."""
    dtype = np.linalg.svdvals(x).dtype
    rtol = max(x.shape[-2:]) * np.finfo(dtype).eps if rtol is None else rtol
    return np.linalg.pinv(x, rtol).astype(np.result_type(x, dtype))


@samples("linalg_inv")
def _(draw: Draw) -> Call:
    return call(_dominant(draw))


@samples("linalg_cholesky", prepare=_hermitian)
def _(draw: Draw) -> Call:
    return call(_dominant(draw), upper=draw.flag())


@samples("linalg_det", "linalg_slogdet")
@samples("linalg_eigvalsh", prepare=_hermitian)
@samples("linalg_eigh", prepare=_hermitian, invariant=_eigenpairs)
@samples("linalg_eig", reference=_eig, invariant=_unordered_eigenpairs)
@samples(
    "linalg_eigvals", reference=lambda x: _complex(np.linalg.eigvals(x)), invariant=_power_sums
)
def _(draw: Draw) -> Call:
    return call(_matrices(draw, square=True) if draw.dtype.kind in "fc" else _dominant(draw))


def _right_sides(draw: Draw, a: Array, rows: int) -> Array:
    size = rows + draw.mistake()
    shape = (
        (size,) if draw.flag(0.4) else (*draw.broadcastable(a.shape[:-2]), size, *draw.shape(1, 1))
    )
    return draw.array(shape, draw.other_dtype(), special=False)


@samples("linalg_solve")
def _(draw: Draw) -> Call:
    a = _dominant(draw)
    return call(a, _right_sides(draw, a, a.shape[-1]))


def _scipy() -> Any:
    return from_scipy("linalg", "the reference for this operator")


def _on_each(solve: Function, a: Array, b: Array, rows: int, unknowns: int) -> Array:
    """SciPy's solver for one matrix at a time. Its releases differ on stacks and empty systems."""
    if a.ndim < 2 or b.shape[max(b.ndim - 2, 0)] != rows:
        raise ValueError("the shapes do not fit")
    dtype = _scipy().get_lapack_funcs("gesv", (a, b)).dtype
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    x = np.zeros((*stack, unknowns, *b.shape[1:][-1:]), dtype)
    a, b = (np.broadcast_to(y, stack + y.shape[-2:]).astype(dtype) for y in (a, b))
    for index in np.ndindex(stack) if x.size and b.size else ():
        x[index] = solve(a[index], b[index])
    return x


def _solve_triangular(a: Array, b: Array, **options: bool) -> Array:
    if a.shape[-2:] != a.shape[-1:] * 2:
        raise ValueError("expected a square matrix")
    return _on_each(partial(_scipy().solve_triangular, **options), a, b, *a.shape[-2:])


@samples("linalg_solve_triangular", reference=_solve_triangular, exact=False)
def _(draw: Draw) -> Call:
    a = _dominant(draw)
    b = _right_sides(draw, a, a.shape[-1])
    return call(a, b, lower=draw.flag(), unit_diagonal=draw.flag(0.3))


def _solve_banded(ab: Array, b: Array, below: int, above: int) -> Array:
    if ab.shape[-2] != below + above + 1:
        raise ValueError("the number of diagonals is wrong")
    solve = partial(_scipy().solve_banded, (below, above))
    return _on_each(solve, ab, b, ab.shape[-1], ab.shape[-1])


@samples("linalg_solve_banded", reference=_solve_banded)
def _(draw: Draw) -> Call:
    below, above = draw.integer(0, 2), draw.integer(0, 1)
    shape = (*draw.choice(((), (), (2,))), below + above + 1 + draw.mistake(), *draw.shape(1, 1))
    ab = draw.array(shape, low=-1, high=1, special=False)
    if ab.dtype == bool:
        ab[...] = False
    ab[..., above, :] = 7
    return call(ab, _right_sides(draw, ab, shape[-1]), below, above)


def _lstsq(a: Array, b: Array, cond: float | None) -> Any:
    if a.ndim < 2:
        raise ValueError("expected a matrix")
    x = _on_each(lambda *system: _scipy().lstsq(*system, cond)[0], a, b, *a.shape[-2:])
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    values = np.linalg.svdvals(np.broadcast_to(a, stack + a.shape[-2:]).astype(x.dtype))
    rank = np.sum(values > values[..., :1] * (cond or np.finfo(x.dtype).eps), -1, np.int32)
    return x, rank, values


@samples("linalg_lstsq", reference=_lstsq, exact=False)
def _(draw: Draw) -> Call:
    a = _matrices(draw)
    # Integers are often dependent, and at the default their rank is then a matter of rounding.
    cond = draw.choice((None if a.dtype.kind in "fc" else 1e-4, 1e-4, 0.47))
    return call(a, _right_sides(draw, a, a.shape[-2:][0]), cond)


def _expm(a: Array) -> Any:
    """SciPy leaves the dtype of a 1 x 1 matrix to `np.exp`."""
    dtype = np.result_type(a, np.float32) if a.dtype.kind in "fc" else np.float64
    return _scipy().expm(a.astype(dtype, order="C"))


@samples("linalg_expm", reference=_expm)
def _(draw: Draw) -> Call:
    return call(draw.array(_shape(draw, square=True), low=-2, high=2, special=False))


@samples("linalg_matrix_power")
def _(draw: Draw) -> Call:
    return call(_dominant(draw), draw.integer(-2, 3 if draw.smooth else 6))


@samples("linalg_qr", invariant=_qr_factors)
def _(draw: Draw) -> Call:
    return call(_with_unique_factors(draw), mode=draw.choice(("reduced", "complete")))


@samples("linalg_svd", invariant=_singular_triples)
def _(draw: Draw) -> Call:
    return call(_with_unique_factors(draw), full_matrices=draw.flag())


@samples("linalg_svdvals")
def _(draw: Draw) -> Call:
    return call(_matrices(draw))


def _matrix_rank(x: Any, rtol: Any) -> Any:
    if x.ndim >= 2 and 0 in x.shape[-2:]:  # which NumPy 2.3 refuses
        return np.count_nonzero(np.linalg.svdvals(x), axis=-1)
    return np.linalg.matrix_rank(x, rtol=rtol)


@samples("linalg_pinv", reference=_pinv)
@samples("linalg_matrix_rank", reference=_matrix_rank)
def _(draw: Draw) -> Call:
    x = _matrices(draw)
    return call(x, rtol=draw.choice((None, None, 0.45, np.full(x.shape[:-2], 0.55))))


@samples("linalg_outer")
def _(draw: Draw) -> Call:
    second = draw.array(draw.shape(1, 1 + draw.mistake()), draw.other_dtype(), special=False)
    return call(draw.array(draw.shape(1, 1), special=False), second)


@samples("linalg_cross", exact=False)
def _(draw: Draw) -> Call:
    batch = draw.shape(0, 2)
    first, second = batch, draw.broadcastable(batch)
    axis = draw.integer(-len(second) - 1, len(second))
    shapes = [draw.with_side(shape, axis, 3) for shape in (first, second)]
    x2 = draw.array(shapes[1], draw.other_dtype(), special=False)
    return call(draw.array(shapes[0], special=False), x2, axis=axis)


@samples("linalg_diagonal")
def _(draw: Draw) -> Call:
    return call(draw.array(_shape(draw)), offset=draw.integer(-3, 3))


@samples("linalg_trace")
def _(draw: Draw) -> Call:
    dtype = draw.choice((None, None, None, np.dtype(complex)))
    return call(draw.array(_shape(draw)), offset=draw.integer(-2, 2), dtype=dtype)


@samples("linalg_vector_norm")
def _(draw: Draw) -> Call:
    x = draw.array()
    return call(x, axis=draw.axes(x.ndim), keepdims=draw.flag(), ord=draw.choice(_VECTOR_ORDERS))


@samples("linalg_matrix_norm")
def _(draw: Draw) -> Call:
    order = 3 if draw.mistake() else draw.choice(_MATRIX_ORDERS)
    return call(_matrices(draw), keepdims=draw.flag(), ord=order)


@samples("linalg_norm")
def _(draw: Draw) -> Call:
    x = draw.array(draw.shape(1, 3), special=False)
    axes = draw.permutation(x.ndim)[: draw.integer(1, 2)]
    order: Any = draw.choice(_VECTOR_ORDERS if len(axes) == 1 else _MATRIX_ORDERS)
    axis = None if draw.flag(0.3) else axes[0] if len(axes) == 1 else axes
    return call(x, None if draw.flag(0.3) else order, axis, draw.flag())

"""Eigenvalues and eigenvectors."""

from typing import Any

import numpy as np

from tdispatch._core.autograd.common_formulas import adjoint, conjugate
from tdispatch._core.autograd.formulas import inspects
from tdispatch._core.calls.result_specs import TensorSpec
from tdispatch._core.cpu import linalg as kernels
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._batching import on_last_axes
from tdispatch.operators._declare import compiled, core, primitive
from tdispatch.operators.data_types import result_type
from tdispatch.operators.linalg._gradient_guards import (
    entangled,
    gaps,
    if_hermitian,
    last_derivative,
    matters,
    quotient,
    shared_among_ties,
    ties,
    unless,
    unless_recombined,
)
from tdispatch.operators.linalg._matrices import (
    by_numpy,
    diagonal_matrix,
    diagonal_of,
    epsilon,
    eye_mask,
    inexact,
    is_complex,
    largest,
)

Pair = tuple[Any, Any]

_PHASE = "the loss depends on the phase of a complex eigenvector, which is arbitrary"
_BASIS = (
    "an eigenvalue is repeated, and the loss depends on which basis its eigenspace was given, or "
    "uses both eigenvalues and eigenvectors. Separate the eigenvalues by a small perturbation"
)
_SECOND = "second derivatives need distinct eigenvalues. Separate them by a small perturbation"


def _specs(name: str, x: Tensor) -> tuple[TensorSpec, TensorSpec]:
    kernels.check_matrices(name, x, square=True)
    dtype = np.result_type(kernels.lapack_dtype(name, x), np.complex64)
    return TensorSpec(x.shape[:-1], dtype), TensorSpec(x.shape, dtype)


def _in_eigenbasis(name: str, turn: Tensor, grads: Pair, result: Pair) -> Any:
    """The gradient in that basis, from the loss's response to turning vector j toward vector i."""
    (grad_values, grad_vectors), (values, vectors) = grads, result
    tied, same = ties(values), eye_mask(values.shape[-1], values)
    sensitive = matters(turn, grad_vectors)
    inner = quotient(turn, conjugate(gaps(values)), tied | same)
    if is_complex(turn):
        inner = unless(sensitive & same, inner, name, _PHASE)
    inner = unless(sensitive & tied, inner, name, _BASIS)
    free, basis = core.any(tied, axis=-1), (vectors, grad_vectors)
    if grad_values is None:
        return unless_recombined(name, "vectors", lambda: entangled(free, 0, basis), inner)
    wrong = entangled(free, grad_values, basis)
    return unless(wrong, inner + diagonal_matrix(grad_values), name, _BASIS)


def _hermitian_values_gradient(name: str, grad: Tensor, values: Tensor, vectors: Tensor) -> Any:
    if not vectors.size:
        return core.zeros_like(vectors)
    gradient = vectors * shared_among_ties(grad, values)[..., None, :] @ adjoint(vectors)
    gradient = unless_recombined(name, "values", lambda: ties(values), gradient)
    return (
        last_derivative(ties(values), gradient, name, _SECOND) if grad.requires_grad else gradient
    )


@inspects
def _eigh_gradient(grads: Pair, x: Tensor, result: Pair) -> Any:
    (grad_values, grad_vectors), (values, vectors) = grads, result
    vectors = if_hermitian("linalg_eigh", x, vectors)
    if grad_vectors is None or not vectors.size:
        return _hermitian_values_gradient("linalg_eigh", grad_values, values, vectors)
    turn = adjoint(vectors) @ grad_vectors
    inner = _in_eigenbasis("linalg_eigh", (turn - adjoint(turn)) / 2, grads, result)
    return vectors @ inner @ adjoint(vectors)


def _eigvalsh_gradient(grad: Tensor, x: Tensor) -> Any:
    grad = if_hermitian("linalg_eigvalsh", x, grad)
    return _hermitian_values_gradient("linalg_eigvalsh", grad, *eigh(x))


eigh = compiled(
    "linalg_eigh(Tensor x) -> (Tensor eigenvalues, Tensor eigenvectors)",
    """The ascending eigenvalues of each Hermitian matrix, and its eigenvectors as columns.

    Only the lower triangle of x is read. The gradient is Hermitian, and needs an x that is.
    """,
    cpu=kernels.eigh.or_else(by_numpy("linalg_eigh", np.linalg.eigh)),
    portable=lambda xp, x: xp.linalg.eigh(inexact(xp, x)),
    derivative={"x": _eigh_gradient},
    batching=on_last_axes,
)
eigvalsh = compiled(
    "linalg_eigvalsh(Tensor x) -> Tensor",
    "The eigenvalues of `eigh` alone.",
    cpu=kernels.eigvalsh.or_else(by_numpy("linalg_eigvalsh", np.linalg.eigvalsh)),
    portable=lambda xp, x: xp.linalg.eigvalsh(inexact(xp, x)),
    derivative={"x": _eigvalsh_gradient},
    batching=on_last_axes,
)


def _as_complex(x: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """NumPy's results are real where they can be. The standard's dtypes never depend on values."""
    return x.astype(result_type(x.dtype, 1j), copy=False)


def _from_eigenbasis(name: str, inner: Tensor, vectors: Tensor) -> Any:
    reason = "the matrix is defective or nearly so: its eigenvectors are not a basis"
    inner = unless(core.linalg_slogdet(vectors.detach()).sign == 0, inner, name, reason)
    dual = core.linalg_inv(vectors)
    # Rounding splits a defective eigenvalue, and leaves vectors about sqrt(epsilon) apart.
    inner = unless(~(largest(dual) < epsilon(dual) ** -0.4), inner, name, reason)
    return adjoint(dual) @ inner @ adjoint(vectors)


def _values_gradient(name: str, grad: Tensor, values: Tensor, result: Pair) -> Any:
    """`grad` is for `values`, which LAPACK may have found in another order than `result`."""
    found, vectors = result
    if not vectors.size:
        return core.zeros_like(vectors)
    tied = ties(values)
    reason = "an eigenvalue is repeated, and the loss tells its copies apart"
    grad = unless(tied & matters(gaps(grad), grad[..., None]), grad, name, reason)
    distances = abs(found.detach()[..., None] - values.detach()[..., None, :])
    matched = core.take_along_axis(grad, core.argmin(distances, axis=-1), axis=-1)
    gradient = _from_eigenbasis(name, diagonal_matrix(matched), vectors)
    gradient = unless_recombined(name, "values", lambda: tied, gradient)
    return last_derivative(tied, gradient, name, _SECOND) if grad.requires_grad else gradient


@inspects
def _eig_gradient(grads: Pair, result: Pair) -> Any:
    (grad_values, grad_vectors), (values, vectors) = grads, result
    if grad_vectors is None or not vectors.size:
        return _values_gradient("linalg_eig", grad_values, values, result)
    # Each vector keeps its length of 1, so the part of its gradient along itself does nothing.
    along = diagonal_of(adjoint(vectors) @ grad_vectors).real
    turn = adjoint(vectors) @ (grad_vectors - vectors * along[..., None, :])
    return _from_eigenbasis(
        "linalg_eig", _in_eigenbasis("linalg_eig", turn, grads, result), vectors
    )


@inspects
def _eigvals_gradient(grad: Tensor, x: Tensor, result: Tensor) -> Any:
    return _values_gradient("linalg_eigvals", grad, result, eig(x))


eig = primitive(
    "linalg_eig(Tensor x) -> (Tensor eigenvalues, Tensor eigenvectors)",
    "The eigenvalues of each matrix in no set order, and unit eigenvectors. Both are complex.",
    rule=lambda x: _specs("core::linalg_eig", x),
    cpu=by_numpy("linalg_eig", lambda x: tuple(map(_as_complex, np.linalg.eig(x)))),
    portable=lambda xp, x: xp.linalg.eig(inexact(xp, x)),
    derivative={"x": _eig_gradient},
    batching=on_last_axes,
)
eigvals = primitive(
    "linalg_eigvals(Tensor x) -> Tensor",
    "The eigenvalues of `eig` alone.",
    rule=lambda x: _specs("core::linalg_eigvals", x)[0],
    cpu=by_numpy("linalg_eigvals", lambda x: _as_complex(np.linalg.eigvals(x))),
    portable=lambda xp, x: xp.linalg.eigvals(inexact(xp, x)),
    derivative={"x": _eigvals_gradient},
    batching=on_last_axes,
)

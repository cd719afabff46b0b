"""Sparse programs against the same on dense tensors: values, derivatives and transforms."""

import numpy as np
import pytest
import scipy.sparse as sp

import tdispatch as td
from tdispatch import sparse

N = 5


def matrix(seed, dtype=float, format="csr"):
    """It stores a 0 too, which has a gradient like any other entry."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(N, N)) + (dtype is complex and 1j * rng.normal(size=(N, N)))
    values = values * (rng.random((N, N)) < 0.3) + 4 * np.eye(N)
    values[0, -1] = 1
    made = sp.csr_array(values)
    made[0, -1] = 0
    return made.asformat(format)


def dense(x):
    return x.to_device("cpu")


def square(x):
    return td.sum(abs(td.sin(dense(x) / 8)) ** 2)


# A and B are sparse, v is a vector and M a dense matrix.
PROGRAMS = {
    "A @ v": lambda A, B, v, M: A @ v,
    "v @ A": lambda A, B, v, M: v @ A,
    "A @ M": lambda A, B, v, M: A @ M[:, :2],
    "M @ A": lambda A, B, v, M: M[:2] @ A,
    "A @ stack": lambda A, B, v, M: A @ td.stack([M, M * v]),
    "stack @ A": lambda A, B, v, M: td.stack([M, M * v]) @ A,
    "dot": lambda A, B, v, M: A.dot(v) + td.dot(v, B),
    "A.T": lambda A, B, v, M: A.T @ v + B.mT @ v,
    "A @ B": lambda A, B, v, M: A.T @ B,
    "scaled": lambda A, B, v, M: (v[0] * A / v[1] * 2) @ v,
    "rows and columns": lambda A, B, v, M: A * v - v[:, None] * B,
    "A * M": lambda A, B, v, M: M * A,
    "A * B": lambda A, B, v, M: A * B.T,
    "A + B": lambda A, B, v, M: (A + B.T) @ v,
    "cancelling": lambda A, B, v, M: (A - A.detach()) @ v + 1,
    "times 0": lambda A, B, v, M: (A * (v[0] - v[0].detach())) @ v + 1,
    "A + M": lambda A, B, v, M: M - A + B,
    "unary": lambda A, B, v, M: -A + (+B).conj() ** 2 + td.square(A),
    "parts": lambda A, B, v, M: (A * (1 + 2j)).imag + B.real,
    "sums": lambda A, B, v, M: A.sum(axis=0) * B.sum(axis=-1) + A.sum() + B.mean(axis=1),
    "kept": lambda A, B, v, M: A.sum(axis=1, keepdims=True) * M,
    "solve": lambda A, B, v, M: td.linalg.solve(A, v),
    "solve for many": lambda A, B, v, M: td.linalg.solve(A.T + B * v[0] / 9, M),
    "solve a stack": lambda A, B, v, M: td.linalg.solve(A, td.stack([M, M * v])),
    "twice used": lambda A, B, v, M: A @ (A @ v) + td.linalg.solve(A, A.T @ v),
    "stacked": lambda A, B, v, M: (td.stack([A, A * v])[1] + td.stack([B, -B]).sum(axis=0)) @ v,
}
programs = pytest.mark.parametrize("name", PROGRAMS)


class Pair:
    """A program as a function of one vector, with A and B sparse, and with them dense."""

    def __init__(self, name, dtype=float):
        self.program = PROGRAMS[name]
        self.patterns = td.asarray(matrix(1, dtype)), td.asarray(matrix(2, dtype, "csc"))
        rng = np.random.default_rng(3)
        stored = [sparse.values(x).numpy() for x in self.patterns]
        self.cuts = np.cumsum([*map(len, stored), N]).tolist()
        self.start = td.asarray(np.concatenate([*stored, 1 + rng.random(N + N * N)]))

    def arguments(self, p):
        a, b, v = self.cuts
        A, B = map(sparse.with_values, self.patterns, (p[:a], p[a:b]))
        return A, B, p[b:v], p[v:].reshape(N, N)

    def sparse(self, p):
        return dense(self.program(*self.arguments(p)))

    def dense(self, p):
        a, b, v = self.cuts
        A, B = td.zeros((2, N, N), p.dtype)
        A[sparse.indices(self.patterns[0])], B[sparse.indices(self.patterns[1])] = p[:a], p[a:b]
        return self.program(A, B, p[b:v], p[v:].reshape(N, N))

    def agree(self, transform, *args):
        ours, theirs = (transform(f)(*args or [self.start]) for f in (self.sparse, self.dense))
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert np.allclose(ours.numpy(), theirs.numpy(), rtol=1e-9, atol=1e-12)
        assert np.any(theirs.numpy())


def gradient(f):
    return td.grad(lambda p: square(f(p)))


@programs
@pytest.mark.parametrize("dtype", [float, complex])
def test_values_and_two_derivatives_are_the_dense_ones(name, dtype):
    pair = Pair(name, dtype)
    pair.agree(lambda f: f)
    pair.agree(gradient)
    pair.agree(lambda f: gradient(gradient(f)))


@programs
def test_forward_mode_and_hessians_are_the_dense_ones(name):
    pair = Pair(name)
    pair.agree(lambda f: lambda p: td.jvp(f, (p,), (td.cos(p),))[1])
    pair.agree(lambda f: td.hessian(lambda p: square(f(p))))


@programs
def test_under_vmap(name):
    pair = Pair(name)
    starts = td.stack([pair.start, pair.start * 1.5, pair.start + 0.25])
    pair.agree(td.vmap, starts)
    pair.agree(lambda f: td.vmap(gradient(f)), starts)
    pair.agree(lambda f: gradient(td.vmap(f)), starts)
    pair.agree(lambda f: td.vmap(td.vmap(f)), td.stack([starts, starts * 2]))


@programs
@pytest.mark.parametrize("position", range(4))
def test_one_operand_mapped_equals_a_loop(name, position):
    pair = Pair(name)
    given = list(pair.arguments(pair.start))

    def scaled(factor):
        args = [x * factor if i == position else x for i, x in enumerate(given)]
        return dense(pair.program(*args))

    factors = td.asarray([0.5, 2.0, 3.0])
    assert td.allclose(td.vmap(scaled)(factors), td.stack(list(map(scaled, factors))))


@programs
def test_jit_and_checkpoint_give_the_same_bits(name):
    pair = Pair(name)
    plain, kept = gradient(pair.sparse), gradient(td.checkpoint(pair.sparse))
    jitted = td.jit(plain, strict=True)
    for factor in (1, 2, 3, 4, 5, 6):
        p = pair.start * factor
        assert jitted(p).tolist() == plain(p).tolist() == kept(p).tolist()
    assert jitted.replays


@programs
def test_a_sparse_leaf_gets_the_dense_gradient_at_its_entries(name):
    pair = Pair(name)
    given = [x.detach() for x in pair.arguments(pair.start)]
    for position in (0, 1):
        ours, theirs = (
            td.grad(lambda *args: square(pair.program(*args)), position)(*args)
            for args in (given, list(map(dense, given)))
        )
        assert ours.device == "sparse"
        mask = dense(sparse.with_values(given[position], td.ones(given[position].metadata.nnz)))
        assert td.allclose(dense(ours), theirs * mask)
        assert ours.metadata.nnz in (0, given[position].metadata.nnz)


def test_per_example_gradients_of_a_matrix_keep_its_pattern():
    A, vs = td.asarray(matrix(1)), td.asarray(np.random.default_rng(0).normal(size=(3, N)))
    gradient = td.grad(lambda A, v: square(td.linalg.solve(A, v)))
    found = td.vmap(gradient, (None, 0))(A, vs)
    assert (found.shape, found.metadata) == ((3, N, N), A.metadata)
    for i, v in enumerate(vs):
        assert td.allclose(dense(found[i]), dense(gradient(A, v)))


def test_a_sparse_tangent_has_its_outputs_pattern():
    A, B = td.asarray(matrix(1)), td.asarray(matrix(2))
    _, tangent = td.jvp(lambda A: A @ B, (A,), (A * 3,))
    assert tangent.device == "sparse"
    assert td.allclose(dense(tangent), 3 * dense(A) @ dense(B))


def test_entries_for_one_place_add_up_and_each_gets_its_gradient():
    values = td.asarray([1.0, 2.0, 0.0, 4.0], requires_grad=True)
    A = sparse.from_entries(values, ([1, 0, 0, 1], [2, 1, 0, 2]), (2, 3))
    assert (A.detach().tolist(), A.metadata.nnz) == ([[0, 2, 0], [0, 0, 5]], 3)
    td.sum(td.asarray([1.0, 10.0]) * (A @ td.asarray([1.0, 2.0, 3.0]))).backward()
    assert values.grad.tolist() == [30, 2, 1, 30]


def test_a_move_to_sparse_selects_the_entries_that_are_not_zero():
    x = td.asarray([[1.0, 0.0], [0.0, 2.0]], requires_grad=True)
    td.sum(x.to_device("sparse") @ td.asarray([3.0, 4.0])).backward()
    assert (x.grad.device, x.grad.tolist()) == ("cpu", [[3, 0], [0, 4]])


@pytest.mark.parametrize("name", ["A @ v", "A * M", "A @ B", "solve", "A * B"])
@pytest.mark.parametrize("raw", [False, True])
def test_a_later_write_to_any_operand_leaves_the_gradients(name, raw):
    def gradients(writes):
        A, B, v, M = matrix(1), matrix(2), np.arange(1.0, N + 1), np.ones((N, N))
        leaves = [td.asarray(x, requires_grad=True) for x in (A, B, v, M)]
        given = [td.asarray(A) * leaves[2][0], B, *leaves[2:]] if raw else leaves
        loss = square(PROGRAMS[name](*given))
        if writes:
            B.data *= 3
            with td.no_grad():
                for x in (given[0], *leaves):
                    view = x.T
                    view *= 7
        found = td.autograd.grad(loss, leaves, materialize_grads=True)
        return [x.tolist() for x in found]

    assert gradients(True) == gradients(False)

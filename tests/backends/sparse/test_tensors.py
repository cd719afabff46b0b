"""Sparse tensors: their forms, dtypes, writes and errors, and the programs from before them."""

import contextlib
import copy
import gc
import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import tdispatch as td
from tdispatch import sparse
from tdispatch.backends.sparse import factors
from tdispatch.errors import MissingDtypeError
from tdispatch.testing import conformance

VALUES = np.array([[2.0, 0, 1], [0, 3, 0], [4, 0, 5]])
V = np.array([1.0, 2, 3])


@pytest.fixture
def A():
    return td.asarray(sp.csr_array(VALUES))


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("format", ["csr", "csc", "coo", "dia", "lil", "dok", "bsr"])
def test_every_format_is_a_tensor(format, kind):
    given = getattr(sp, f"{format}_{kind}")(VALUES)
    A = td.asarray(given)
    assert (A.device, A.shape, A.dtype) == ("sparse", (3, 3), td.float64)
    assert A.metadata == ("csc" if format == "csc" else "csr", 5)
    assert (A @ V).tolist() == td.matmul(given, V).tolist() == (VALUES @ V).tolist()
    assert (A * A).tolist() == (VALUES * VALUES).tolist()
    if format in ("csr", "csc"):
        assert np.shares_memory(td.asarray(given, copy=False).array.data, given.data)
    else:
        with pytest.raises(ValueError, match="can't be shared"):
            td.asarray(given, copy=False)


def test_unsorted_and_repeated_entries_are_put_in_order_in_a_copy():
    given = sp.csr_array(([1.0, 2.0, 4.0], [1, 0, 1], [0, 3, 3]), shape=(2, 2))
    A = td.asarray(given)
    assert (sparse.values(A).tolist(), given.indices.tolist()) == ([2, 5], [1, 0, 1])
    assert [x.tolist() for x in sparse.indices(A)] == [[0, 0], [0, 1]]


DTYPES = ["bool", "int8", "uint8", "int64", "float32", "float64", "complex64"]


@pytest.mark.parametrize("first", DTYPES)
@pytest.mark.parametrize("second", [*DTYPES, "float16"])
def test_dtypes_are_numpys(first, second):
    values, other = VALUES.astype(first), (VALUES.T + 1).astype(second)
    A, compared = td.asarray(sp.csr_array(values)), 0
    for f in (
        lambda xp, A: A @ other[0],
        lambda xp, A: other @ A,
        lambda xp, A: A * other,
        lambda xp, A: A / other,
        lambda xp, A: A + other,
        lambda xp, A: A * 2 + A,
        lambda xp, A: A @ A,
        lambda xp, A: A.sum(axis=0),
        lambda xp, A: A.mean(),
        lambda xp, A: xp.linalg.solve(A + A * xp.eye(3, dtype="int8") * 1, other),
    ):
        try:
            expected = f(np, values)
        except TypeError:
            continue
        if expected.dtype == np.float16 and expected.ndim == 2:  # sparse, or on the way to it
            with contextlib.suppress(MissingDtypeError):
                assert f(td, A).dtype == np.float16
            continue
        found = f(td, A).to_device("cpu").numpy()
        assert found.dtype == expected.dtype
        assert np.allclose(found, expected, rtol=1e-3 if second == "float16" else 1e-5, atol=1e-6)
        compared += 1
    assert compared >= 5


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (3, 3)])
def test_matrices_without_entries(shape):
    A = td.zeros(shape, device="sparse").requires_grad_()
    v = td.ones(shape[1]).requires_grad_()
    y = (A + A.T.T * 2) @ v + A.sum(axis=1) + (A @ A.T).sum()
    y.sum().backward()
    assert (y.tolist(), v.grad.tolist(), A.grad.metadata.nnz) == ([0] * shape[0], [0] * shape[1], 0)


def test_a_parameter_is_updated_in_place_and_its_views_follow():
    A = td.asarray(sp.coo_array(VALUES), requires_grad=True)
    view = A.detach().T
    td.sum(A @ V).backward()
    with td.no_grad():
        A -= 0.5 * A.grad
        A /= 2
    expected = (VALUES - 0.5 * V * (VALUES != 0)) / 2
    assert (A.tolist(), view.tolist()) == (expected.tolist(), expected.T.tolist())


def test_a_write_that_can_not_be_made_changes_nothing(A):
    with pytest.raises(ValueError, match="change which entries"):
        A += td.asarray(sp.csr_array(np.ones((3, 3))))
    with pytest.raises(ValueError, match="change which entries"):
        A += td.ones((3, 3))
    with pytest.raises(TypeError, match="complex128"):
        A *= 1j
    with pytest.raises(td.AutogradError, match=r"A = A \* s"):
        A *= td.asarray(2.0, requires_grad=True)
    x = td.ones((3, 3))
    with pytest.raises(ValueError, match="only read"):
        x += A
    assert (A.tolist(), x.sum().item()) == (VALUES.tolist(), 9)


def test_results_share_no_indices_with_their_operands(A):
    doubled = (A * td.asarray([0.0, 1, 1])).array
    doubled.eliminate_zeros()
    assert A.tolist() == VALUES.tolist()


@pytest.mark.parametrize(
    "call",
    [
        td.exp,
        td.linalg.inv,
        td.max,
        lambda A: A[0],
        lambda A: A[..., 0],
        lambda A: A + 1,
        lambda A: A - V,
        lambda A: 1 / A,
        lambda A: A**0,
        lambda A: A.reshape(9),
        lambda A: td.linalg.solve(A, A),
        lambda A: td.stack([A, A @ td.asarray(sp.csr_array(np.ones((3, 3))))]),
    ],
)
def test_what_it_lacks_says_how_to_make_it_dense(A, call):
    with pytest.raises(td.MissingKernelError, match=r"dense with \.to_device\('cpu'\)"):
        call(A)


def test_bad_input(A):
    with pytest.raises(ValueError, match=r"core::matmul.*\(3, 3\).*\(2,\)"):
        A @ td.ones(2)
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        td.linalg.solve(A * td.asarray([1, 0, 1]), V)
    with pytest.raises(np.linalg.LinAlgError, match="NaN"):
        td.linalg.solve(A * np.nan, V)
    for make in (lambda: td.asarray(sp.coo_array(V)), lambda: td.asarray(V, device="sparse")):
        with pytest.raises(TypeError, match="is a matrix"):
            make()
    with pytest.raises(ValueError, match="each of the 5 stored"):
        sparse.with_values(A, V)
    with pytest.raises(ValueError, match="exceeds"):
        sparse.from_entries([1.0], ([3], [0]), (3, 3))
    with pytest.raises(ValueError, match="one length"):
        sparse.from_entries([1.0], ([0, 1], [0]), (3, 3))
    with pytest.raises(TypeError, match="integer indices"):
        sparse.from_entries([1.0], ([0.5], [0]), (3, 3))
    with pytest.raises(TypeError, match="expected a sparse tensor"):
        sparse.values(VALUES)
    with pytest.raises(ValueError, match="on one device"):
        A @ td.ones(3, device="meta")


def test_a_large_system_is_never_made_dense():
    n = 20_000
    tracemalloc.start()
    try:
        bands = sp.diags_array([-1.0, 4.0, -1.0], offsets=[-1, 0, 1], shape=(n, n))
        A, b = td.asarray(bands, requires_grad=True), td.ones(n).requires_grad_()
        assert "nnz=59998" in repr(A)
        assert "nnz=59998" in str(A)
        assert pickle.loads(pickle.dumps(A)).metadata == copy.deepcopy(A).metadata == A.metadata
        x = td.linalg.solve(A + A.T * 0.5, b)
        grads = td.autograd.grad(td.sum(x * x), [A, b], create_graph=True)
        (td.sum(grads[0] ** 2) + td.sum(b @ grads[0])).backward()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2000 * n
    assert A.grad.metadata == A.metadata
    assert np.allclose(1.5 * bands @ x.detach().numpy(), 1)


def test_one_factorization_serves_backward_and_goes_with_its_matrix(monkeypatch):
    made, factored = [], factors._factored
    monkeypatch.setattr(factors, "_factored", lambda x: made.append(1) or factored(x))
    A, b = td.asarray(sp.csr_array(VALUES), requires_grad=True), td.asarray(V, requires_grad=True)
    td.linalg.solve(A, b).sum().backward()
    assert len(made) == 1
    A.detach().array.data[0] = 7
    assert np.allclose(A.detach() @ td.linalg.solve(A.detach(), V), V)
    del A
    gc.collect()
    assert not factors._latest


def test_jit_follows_a_matrix_whose_values_or_pattern_change(A):
    held = [A]
    f = td.jit(lambda v: td.linalg.solve(held[0], v) + sparse.values(held[0]).sum(), strict=True)
    for step in range(12):
        if step == 4:
            A *= 2
        if step == 8:
            held[0] = A + td.asarray(sp.csr_array(np.eye(3, k=1)))
        values = held[0].to_device("cpu").numpy()
        assert np.allclose(f(V + step), np.linalg.solve(values, V + step) + values.sum())
    assert f.replays > 5


def test_scipys_own_operators_still_take_a_plain_tensor():
    x, given = td.asarray(V), sp.csr_matrix(VALUES)
    for found in (x @ given, x * given, given.T @ x, x @ sp.csr_array(VALUES)):
        assert (type(found), found.tolist()) == (np.ndarray, (V @ VALUES).tolist())
    assert np.array_equal(td.jit(lambda M, v: M * v)(given, V), VALUES @ V)


def test_beside_a_recorded_tensor_a_scipy_array_works_or_says_how():
    x, given = td.asarray(V, requires_grad=True), sp.csr_matrix(VALUES)
    td.sum(x @ given).backward()
    assert x.grad.tolist() == VALUES.sum(axis=1).tolist()
    for call in (lambda: given @ x, lambda: x * given):
        with pytest.raises(td.AutogradError, match=r"tdispatch\.asarray\(A\) @ x"):
            call()


def test_a_function_keeps_a_scipy_matrix_as_it_is():
    class Product(td.autograd.Function):
        @staticmethod
        def forward(ctx, matrix, x):
            ctx.transposed = matrix.T
            return matrix * x.numpy()

        @staticmethod
        def backward(ctx, grad):
            return None, Product.apply(ctx.transposed, grad)

    hessian = td.hessian(lambda x: td.sum(Product.apply(sp.csr_matrix(VALUES), x) ** 2))(V)
    assert np.allclose(hessian, 2 * VALUES.T @ VALUES)


@pytest.mark.parametrize("name", ["SparseCPU", "Sparse"])
def test_a_programs_own_backend_takes_the_place_of_ours(A, name):
    with td.register_backend(name, array_type=sp.csr_array), td.library.Library("_", "IMPL") as lib:
        theirs = td.asarray(sp.csr_array(VALUES))
        assert theirs.device == name.lower()
        with pytest.raises(td.MissingKernelError):
            theirs @ theirs
        lib.impl("core::negative", lambda x: x * 5, name, arrays=True)
        assert (-theirs).array[0, 0] == 10
        assert type(td.asarray(V) @ sp.coo_array(VALUES)) is np.ndarray
        with pytest.raises(td.RegistrationError, match="was closed"):
            A @ V
    assert (td.asarray(sp.csr_array(VALUES)) @ V).tolist() == (VALUES @ V).tolist()


def test_a_kernel_from_before_the_backend_shadows_its_own():
    td.register_backend("SparseCPU", array_type=sp.csr_array).close()
    with td.library.Library("core", "IMPL") as lib:
        lib.impl("negative", lambda x: x * 5, "SparseCPU", dtypes=td.float64)
        A = td.asarray(sp.csr_array(VALUES))
        assert (-A).tolist() == (5 * VALUES).tolist()
        assert (-A.astype(td.float32)).tolist() == (-VALUES).tolist()


def test_the_conformance_suite_takes_results_on_the_cpu_and_finds_no_failure(capsys):
    names = ["add", "einsum", "matmul", "mean", "multiply", "permute_dims", "sum", "zeros"]
    dtypes = ["bool", "float64", "complex128"]
    assert conformance.main(["sparse", "--dtypes", *dtypes, "--only", "setitem", *names]) == 0
    assert "refused sum: right in " in capsys.readouterr().out


def test_indices_of_entries_may_be_any_tensors():
    def total(values, indices):
        return (sparse.from_entries(values, (indices, indices), (3, 3)) @ V).sum()

    assert total(td.ones(3), td.arange(3)) == 6
    assert td.grad(td.checkpoint(total))(np.ones(3), np.arange(3)).tolist() == [1, 2, 3]


@pytest.mark.parametrize("seed", [np.ones((3, 3)), sp.csr_array(np.ones((3, 3)))])
@pytest.mark.parametrize("through", [lambda A: A, lambda A: A.T.T, td.Tensor.copy])
def test_only_the_stored_entries_of_a_given_gradient_count(A, through, seed):
    x = td.asarray(VALUES, requires_grad=True)
    through(x.to_device("sparse")).backward(seed)
    through(A.requires_grad_()).backward(seed)
    pulled, pushed = td.vjp(through, A)[1](seed)[0], td.jvp(through, (A,), (seed,))[1]
    for found in (x.grad, A.grad, pulled, pushed):
        assert found.tolist() == (VALUES != 0).tolist()
    assert A.grad.metadata == A.metadata


def test_a_given_gradient_keeps_its_history_whatever_the_mode(A):
    seed, result = td.ones((3, 3)).requires_grad_(), A.requires_grad_() * 2
    with td.no_grad():
        (grad,) = td.autograd.grad(result, A, seed, create_graph=True)
    assert td.autograd.grad(grad.sum(), seed)[0].tolist() == (2 * (VALUES != 0)).tolist()


def test_gradcheck_moves_only_the_stored_entries(A):
    for fn in (lambda A: td.linalg.solve(A, V), lambda A: A @ A.T):
        assert td.autograd.gradcheck(fn, A.requires_grad_())
        assert td.autograd.gradgradcheck(fn, A)
    assert not td.autograd.gradcheck(lambda A: A * A.detach(), A, raise_exception=False)


def test_a_long_line_keeps_its_digits_in_single_precision():
    row = td.asarray(sp.csr_array(np.full((1, 300_000), 0.1, "float32")))
    for found in (row.sum(axis=1), row.T.sum(axis=0), row.mean(axis=1) * 300_000):
        assert (found.dtype, found.item()) == (td.float32, pytest.approx(30_000, rel=1e-6))


def test_a_transform_of_numbers_leaves_a_sparse_result_sparse(A):
    aux = td.grad(lambda s: (s * s, A * s), has_aux=True)(2.0)[1]
    for found in (aux, *td.jvp(lambda s: A * s, (2.0,), (2.0,)), td.vjp(lambda s: A * s, 2.0)[0]):
        assert (found.device, found.tolist()) == ("sparse", (2 * VALUES).tolist())


def test_an_elementwise_product_has_the_entries_that_both_have():
    A, B = (td.asarray(sp.csr_array(x)) for x in ([[np.inf, 1], [0, 1]], [[0, 2.0], [1, 0]]))
    for found in (A * B, B * A):
        assert (found.tolist(), found.metadata.nnz) == ([[0, 2], [0, 0]], 1)


def test_whole_matrices_are_assigned_within_the_pattern(A):
    stack = td.stack([A, A, A])
    stack[0] *= 2
    stack[1] = sp.eye_array(3)
    for value in (sp.csr_array(np.ones((3, 3))), VALUES, 1.0, sp.eye_array(2)):
        with pytest.raises(ValueError, match="would change which entries"):
            stack[2] = value
    assert stack.tolist() == [(2 * VALUES).tolist(), np.eye(3).tolist(), VALUES.tolist()]
    with pytest.raises(td.AutogradError, match="can't record a write"):
        stack[2] = A.requires_grad_()


def test_a_list_is_a_dense_operand(A):
    for found in (A @ V.tolist(), np.matmul(A, V.tolist()), (A * V.tolist()).sum(axis=1)):
        assert (found.device, found.tolist()) == ("cpu", (VALUES @ V).tolist())
    assert np.multiply(A, 2).tolist() == (2 * VALUES).tolist()


def test_examples_are_matrices_of_one_pattern_and_never_rows(A):
    mapped = td.vmap(lambda x: x.to_device("sparse") @ V)
    assert mapped(td.asarray([VALUES, -VALUES])).tolist() == [[5, 6, 19], [-5, -6, -19]]
    assert td.asarray([VALUES, -VALUES], device="sparse")[1].tolist() == (-VALUES).tolist()
    with pytest.raises(td.MissingKernelError, match="one pattern"):
        mapped(td.asarray([VALUES, np.eye(3)]))
    with pytest.raises(TypeError, match="one pattern"):
        td.asarray([VALUES, np.eye(3)], device="sparse")
    with pytest.raises(td.MissingKernelError, match="rows of a sparse matrix"):
        td.vmap(sparse.values)(A)

"""Factorizations by the loops behind `numpy.linalg`, and triangular systems by that of `matmul`.

Those are private to NumPy, so each call here is also ready to find none. It is then checked here,
and left to NumPy's function, as is one that has no elements or on which LAPACK gives up.
"""

from cpython.object cimport PyObject

from numpy.linalg import LinAlgError

from tdispatch._core.base.numpy_internals import private_ufunc
from tdispatch._core.cpu.creation import triu

from tdispatch._core.base.dtypes cimport (
    COMPLEX128,
    COMPLEX64,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    dtypes,
    is_inexact,
    promote,
)
from tdispatch._core.base.keys cimport CPU_ID, Keys, device_id
from tdispatch._core.calls.bind cimport pack_results
from tdispatch._core.calls.dispatch cimport Kernel, Operator
from tdispatch._core.kernels.numpy_backed cimport fast_path
from tdispatch._core.loops.arguments cimport apply, operand, promoted_operand
from tdispatch._core.loops.gufuncs cimport (
    ABSENT,
    Call,
    Loops,
    add_core_axis,
    add_matrices,
    add_stack,
    add_vectors,
    broadcast_batches,
    in_dtype,
    run_call,
    start_call,
    widen_batch,
)
from tdispatch._core.loops.inner_loops cimport Loop, finish_loop
from tdispatch._core.loops.substitution cimport substitution_loop
from tdispatch._core.loops.unrecorded_views cimport real_code
from tdispatch._core.tensors.copying cimport converted
from tdispatch._core.tensors.tensor cimport Tensor, alias, allocate, finish_layout

cdef enum:
    FAILED = 8  # the floating-point flag "invalid", by which a loop says that LAPACK gave up


def loops_of(name, signature, *real_operands):
    return Loops(private_ufunc(f"linalg._umath_linalg.{name}"), signature, *real_operands)


cdef Loops SOLVE = loops_of("solve", "(m,m),(m,n)->(m,n)")
cdef Loops SOLVE_ONE = loops_of("solve1", "(m,m),(m)->(m)")
cdef Loops INV = loops_of("inv", "(m,m)->(m,m)")
cdef Loops LOWER = loops_of("cholesky_lo", "(m,m)->(m,m)")
cdef Loops UPPER = loops_of("cholesky_up", "(m,m)->(m,m)")
cdef Loops DET = loops_of("det", "(m,m)->()")
cdef Loops SLOGDET = loops_of("slogdet", "(m,m)->(),()", 2)
cdef Loops EIGH = loops_of("eigh_lo", "(m,m)->(m),(m,m)", 1)
cdef Loops EIGVALSH = loops_of("eigvalsh_lo", "(m,m)->(m)", 1)
cdef Loops SVD_FULL = loops_of("svd_f", "(m,n)->(m,m),(p),(n,n)", 2)
cdef Loops SVD_REDUCED = loops_of("svd_s", "(m,n)->(m,p),(p),(p,n)", 2)
cdef Loops SVDVALS = loops_of("svd", "(m,n)->(p)", 1)
cdef Loops REFLECTORS = loops_of("qr_r_raw", "(m,n)->(p)")
cdef Loops Q_REDUCED = loops_of("qr_reduced", "(m,n),(k)->(m,k)")
cdef Loops Q_COMPLETE = loops_of("qr_complete", "(m,n),(n)->(m,m)")
cdef Kernel TRIU = triu


cdef int check_stack(str name, Tensor x, bint square) except -1:
    if x.ndim < 2 or (square and x.dims[x.ndim - 1] != x.dims[x.ndim - 2]):
        kind = "square matrix" if square else "matrix"
        raise LinAlgError(f"{name} takes a {kind} or a stack of them, got shape {x.shape}")
    return 0


cdef int lapack_code(str name, int code) except -1:
    if code == FLOAT16:
        raise TypeError(f"{name} is not defined for float16. Convert with .astype(float32)")
    return code if is_inexact(code) else FLOAT64


def check_matrices(str name not None, Tensor x not None, *, bint square=False):
    """Refuse what is no stack of matrices."""
    check_stack(name, x, square)


def lapack_dtype(str name not None, Tensor x not None):
    """The dtype of a factorization of x."""
    return dtypes[lapack_code(name, x.code)]


cpdef int check_sides(str name, tuple a_shape, tuple b_shape, Py_ssize_t rows) except -1:
    """Refuse a b that is neither a vector nor matrices of so many rows."""
    if not b_shape or b_shape[max(len(b_shape) - 2, 0)] != rows:
        raise ValueError(
            f"{name}: for a matrix of shape {a_shape}, b must have shape ({rows},) or "
            f"(..., {rows}, K), got {b_shape}. For a stack of vectors, pass b[..., None]"
        )
    return 0


cdef inline int working_code(int code) noexcept:
    """NumPy computes in double precision, and rounds the result."""
    return COMPLEX128 if code >= COMPLEX64 else FLOAT64


cdef inline Tensor rounded(Tensor out, int code):
    return in_dtype(out, code if out.code == COMPLEX128 else real_code(code))


cdef inline void start_with(Call* call, int operands, Tensor x) noexcept:
    start_call(call, operands)
    widen_batch(call, x, 2)
    call.sizes[1] = x.dims[x.ndim - 2]
    add_matrices(call, x)


cdef Tensor add_result(Call* call, Keys keys, int code, Py_ssize_t rows, Py_ssize_t columns):
    """A new stack of matrices, of vectors or of numbers: either size may be ABSENT."""
    # No result has more axes than an operand, so they fit behind the batch's.
    cdef int ndim = call.batch.ndim
    if rows != ABSENT:
        call.batch.dims[ndim] = rows
        ndim += 1
    if columns != ABSENT:
        call.batch.dims[ndim] = columns
        ndim += 1
    cdef Tensor out = allocate(keys, code, ndim, call.batch.dims)
    cdef int axis
    add_stack(call, out, ndim - call.batch.ndim)
    for axis in range(call.batch.ndim, ndim):
        add_core_axis(call, out, axis)
    return out


cdef inline bint gives_up(Call* call, Loop loop, double work, const char* name) except -1:
    call.fails = True
    return run_call(call, loop, work, name) & FAILED != 0


cdef object try_solve(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Call call
    cdef Tensor a = promoted_operand(op, keys, args, 0), b = promoted_operand(op, keys, args, 1)
    check_stack(op.name, a, True)
    cdef int code = promote(lapack_code(op.name, a.code), lapack_code(op.name, b.code))
    cdef int core = min(b.ndim, 2)
    cdef Py_ssize_t size = a.dims[a.ndim - 1], columns = b.dims[b.ndim - 1] if core == 2 else ABSENT
    if core == 0 or b.dims[b.ndim - core] != size:
        raise ValueError(
            f"{op.name}: for x1 of shape {a.shape}, x2 must have shape ({size},) or "
            f"(..., {size}, K), got {b.shape}. For a stack of vectors, pass x2[..., None]"
        )
    start_call(&call, 3)
    broadcast_batches(op, &call, a, 2, b, core)
    if device_id(keys) != CPU_ID:
        return add_result(&call, keys, code, size, columns)
    cdef Loop loop = (SOLVE if core == 2 else SOLVE_ONE).for_code(working_code(code))
    if loop is None or not a.size or not b.size:
        return None
    a, b = in_dtype(a, working_code(code)), in_dtype(b, working_code(code))
    call.sizes[1], call.sizes[2] = size, columns
    add_matrices(&call, a)
    if core == 2:
        add_matrices(&call, b)
    else:
        add_vectors(&call, b)
    cdef Tensor out = add_result(&call, keys, a.code, size, columns)
    if gives_up(&call, loop, <double>(a.size + out.size) * size, "solve"):
        return None
    return rounded(out, code)


cdef object try_solve_triangular(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Call call
    cdef Tensor a = promoted_operand(op, keys, args, 0), b = promoted_operand(op, keys, args, 1)
    if a.ndim < 2 or a.dims[a.ndim - 1] != a.dims[a.ndim - 2]:
        raise ValueError(f"{op.name} takes a square matrix or a stack of them, got shape {a.shape}")
    cdef int code = promote(promote(FLOAT32, a.code), b.code), core = min(b.ndim, 2)
    cdef Py_ssize_t size = a.dims[a.ndim - 1], columns = b.dims[b.ndim - 1] if core == 2 else ABSENT
    if core == 0 or b.dims[b.ndim - core] != size:
        check_sides(op.name, a.shape, b.shape, size)
    start_call(&call, 3)
    broadcast_batches(op, &call, a, 2, b, core)
    if device_id(keys) != CPU_ID or not a.size or not b.size:
        return add_result(&call, keys, code, size, columns)
    cdef Loop loop = substitution_loop(code)
    if loop is None:
        return None
    a, b = in_dtype(a, code), in_dtype(b, code)
    call.sizes[1], call.sizes[2] = size, 1 if columns == ABSENT else columns
    call.sizes[3], call.sizes[4] = <object>args[2] is True, <object>args[3] is True
    add_matrices(&call, a)
    add_stack(&call, b, core)
    add_core_axis(&call, b, b.ndim - core)
    add_core_axis(&call, b, b.ndim - 1 if core == 2 else ABSENT)
    cdef Tensor out = add_result(&call, keys, code, size, columns)
    return None if gives_up(&call, loop, <double>out.size * size, "solve_triangular") else out


cdef object factorize(
    Loops loops, const char* name, Operator op, Keys keys, PyObject* value, bint square,
    bint warns=False,
):
    """Runs a gufunc of one operand. It can fail, or else it warns."""
    cdef Call call
    cdef Tensor x = operand(value, keys)
    check_stack(op.name, x, square)
    cdef int code = lapack_code(op.name, x.code)
    if device_id(keys) != CPU_ID:
        start_with(&call, 1 + len(op.sources), x)
        return pack_results(op, add_results(&call, loops, keys, x, code))
    cdef Loop loop = loops.for_code(working_code(code))
    if loop is None or not x.size:
        return None
    x = in_dtype(x, working_code(code))
    start_with(&call, 1 + len(op.sources), x)
    cdef list outs = add_results(&call, loops, keys, x, x.code)
    cdef double work = <double>x.size * call.sizes[1]
    call.outputs = len(outs)
    if warns:
        finish_loop(name, run_call(&call, loop, work, name))
    elif gives_up(&call, loop, work, name):
        return None
    return pack_results(op, [rounded(<Tensor>out, code) for out in outs])


cdef list add_results(Call* call, Loops loops, Keys keys, Tensor x, int code):
    """As the signature of `loops` has them, in this dtype or in its real part."""
    cdef Py_ssize_t m = x.dims[x.ndim - 2], n = x.dims[x.ndim - 1], p = min(m, n)
    cdef int real = real_code(code)
    call.sizes[2], call.sizes[3] = n, p
    if loops is INV or loops is LOWER or loops is UPPER:
        return [add_result(call, keys, code, m, m)]
    if loops is DET or loops is SLOGDET:
        outs = [add_result(call, keys, code, ABSENT, ABSENT)]
        return outs if loops is DET else [*outs, add_result(call, keys, real, ABSENT, ABSENT)]
    if loops is SVD_FULL or loops is SVD_REDUCED:
        return [
            add_result(call, keys, code, m, m if loops is SVD_FULL else p),
            add_result(call, keys, real, p, ABSENT),
            add_result(call, keys, code, n if loops is SVD_FULL else p, n),
        ]
    outs = [add_result(call, keys, real, p, ABSENT)]
    return [*outs, add_result(call, keys, code, m, m)] if loops is EIGH else outs


cdef object try_inv(Kernel _self, Operator op, Keys keys, PyObject** args):
    return factorize(INV, "inv", op, keys, args[0], square=True)


cdef object try_cholesky(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Loops loops = UPPER if <object>args[1] is True else LOWER
    return factorize(loops, "cholesky", op, keys, args[0], square=True)


cdef object try_det(Kernel _self, Operator op, Keys keys, PyObject** args):
    return factorize(DET, "det", op, keys, args[0], square=True, warns=True)


cdef object try_slogdet(Kernel _self, Operator op, Keys keys, PyObject** args):
    return factorize(SLOGDET, "slogdet", op, keys, args[0], square=True, warns=True)


cdef object try_eigh(Kernel _self, Operator op, Keys keys, PyObject** args):
    return factorize(EIGH, "eigh", op, keys, args[0], square=True)


cdef object try_eigvalsh(Kernel _self, Operator op, Keys keys, PyObject** args):
    return factorize(EIGVALSH, "eigvalsh", op, keys, args[0], square=True)


cdef object try_svd(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Loops loops = SVD_FULL if <object>args[1] is True else SVD_REDUCED
    return factorize(loops, "svd", op, keys, args[0], square=False)


cdef object try_svdvals(Kernel _self, Operator op, Keys keys, PyObject** args):
    return factorize(SVDVALS, "svdvals", op, keys, args[0], square=False)


cdef object try_qr(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Call call
    cdef Tensor x = operand(args[0], keys)
    mode = <object>args[1]
    if mode not in ("reduced", "complete"):
        raise ValueError(
            f"{op.name}: mode is 'reduced' or 'complete', got {mode!r}. For R alone, take .R"
        )
    check_stack(op.name, x, False)
    cdef Py_ssize_t m = x.dims[x.ndim - 2], n = x.dims[x.ndim - 1], p = min(m, n)
    cdef Py_ssize_t inner = m if mode == "complete" else p
    cdef int code = lapack_code(op.name, x.code)
    if device_id(keys) != CPU_ID:
        start_with(&call, 3, x)
        factors = [add_result(&call, keys, code, m, inner), add_result(&call, keys, code, inner, n)]
        return pack_results(op, factors)
    cdef Loop reflect = REFLECTORS.for_code(working_code(code))
    cdef Loop expand = (Q_COMPLETE if inner > p else Q_REDUCED).for_code(working_code(code))
    if reflect is None or expand is None or not x.size:
        return None
    x = converted(x, working_code(code), False)  # the first loop leaves R and the reflectors in it
    start_with(&call, 2, x)
    call.sizes[2], call.sizes[3] = n, p
    cdef Tensor scales = add_result(&call, keys, x.code, p, ABSENT)
    call.changes_first = True
    if gives_up(&call, reflect, <double>x.size * p, "qr"):
        return None
    start_with(&call, 3, x)
    call.sizes[2], call.sizes[3] = n, p
    add_vectors(&call, scales)
    cdef Tensor q = add_result(&call, keys, x.code, m, inner), r = alias(x)
    if gives_up(&call, expand, <double>q.size * p, "qr"):
        return None
    r.dims[r.ndim - 2] = inner
    finish_layout(r)
    return pack_results(op, [rounded(q, code), rounded(apply(TRIU, op, keys, r, 0), code)])


qr = fast_path(try_qr, is_noted=True)  # (x, mode)
solve = fast_path(try_solve, is_noted=True)  # (x1, x2)
solve_triangular = fast_path(try_solve_triangular, is_noted=True)  # (a, b, lower, unit_diagonal)
inv = fast_path(try_inv, is_noted=True)  # (x)
cholesky = fast_path(try_cholesky, is_noted=True)  # (x, upper)
det = fast_path(try_det, is_noted=True)  # (x)
slogdet = fast_path(try_slogdet, is_noted=True)  # (x)
eigh = fast_path(try_eigh, is_noted=True)  # (x)
eigvalsh = fast_path(try_eigvalsh, is_noted=True)  # (x)
svd = fast_path(try_svd, is_noted=True)  # (x, full_matrices)
svdvals = fast_path(try_svdvals, is_noted=True)  # (x)

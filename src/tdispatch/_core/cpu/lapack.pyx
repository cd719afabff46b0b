"""Factorizations by the loops behind `numpy.linalg`.

Those are private to NumPy, so each call here is also ready to find none, and leave it to Python.
"""

from cpython.object cimport PyObject

from tdispatch._core.cpu.creation import triu
from tdispatch._core.internals import private_ufunc

from tdispatch._core.bind cimport pack_results
from tdispatch._core.copying cimport converted
from tdispatch._core.cpu.common cimport apply
from tdispatch._core.cpu.gufuncs cimport (
    ABSENT,
    Call,
    Loops,
    add_core_axis,
    add_matrices,
    add_stack,
    add_vectors,
    in_dtype,
    run_call,
    start_call,
    widen_batch,
)
from tdispatch._core.cpu.loops cimport Loop, finish_loop
from tdispatch._core.cpu.views cimport real_code
from tdispatch._core.dispatch cimport Kernel, Operator
from tdispatch._core.dtypes cimport COMPLEX64, COMPLEX128, FLOAT16, FLOAT64, is_inexact, promote
from tdispatch._core.keys cimport CPU_ID, Keys, device_id
from tdispatch._core.shortcuts cimport Shortcut, shortcut
from tdispatch._core.tensor cimport Tensor, alias, allocate, finish_layout, is_tensor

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


cdef inline bint has_numbers(PyObject* value) noexcept:
    return is_tensor(value) and (<Tensor>value).size > 0 and (<Tensor>value).code != FLOAT16


cdef inline Tensor matrices(Keys keys, PyObject* value):
    """None unless there is something to compute."""
    if device_id(keys) != CPU_ID or not has_numbers(value) or (<Tensor>value).ndim < 2:
        return None
    return <Tensor>value


cdef inline Tensor square_matrices(Keys keys, PyObject* value):
    cdef Tensor x = matrices(keys, value)
    return x if x is not None and x.dims[x.ndim - 1] == x.dims[x.ndim - 2] else None


cdef inline int result_code(Tensor x) noexcept:
    return x.code if is_inexact(x.code) else FLOAT64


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


cdef object try_solve(Shortcut _self, Operator _op, Keys keys, PyObject** args):
    cdef Call call
    cdef Tensor a = square_matrices(keys, args[0])
    if a is None or not has_numbers(args[1]):
        return None
    cdef Tensor out, b = <Tensor>args[1]
    cdef int code = promote(result_code(a), result_code(b)), core = min(b.ndim, 2)
    cdef Loop loop = (SOLVE if core == 2 else SOLVE_ONE).for_code(working_code(code))
    if loop is None or core == 0 or b.dims[b.ndim - core] != a.dims[a.ndim - 1]:
        return None
    a, b = in_dtype(a, working_code(code)), in_dtype(b, working_code(code))
    start_with(&call, 3, a)
    if not widen_batch(&call, b, core):
        return None
    if core == 2:
        call.sizes[2] = b.dims[b.ndim - 1]
        add_matrices(&call, b)
    else:
        call.sizes[2] = ABSENT
        add_vectors(&call, b)
    out = add_result(&call, keys, a.code, call.sizes[1], call.sizes[2])
    if run_call(&call, loop, <double>(a.size + out.size) * call.sizes[1]) & FAILED:
        return None
    return rounded(out, code)


cdef object factorize(Loops loops, Operator op, Keys keys, Tensor x, const char* warns_as=NULL):
    """Runs a gufunc of one operand, which may be None. It can fail, or else it warns."""
    if x is None:
        return None
    cdef Call call
    cdef int errors, code = result_code(x)
    cdef Loop loop = loops.for_code(working_code(code))
    if loop is None:
        return None
    x = in_dtype(x, working_code(code))
    start_with(&call, 1 + len(op.sources), x)
    cdef list outs = add_results(&call, loops, keys, x)
    errors = run_call(&call, loop, <double>x.size * call.sizes[1])
    if warns_as != NULL:
        finish_loop(warns_as, errors)
    elif errors & FAILED:
        return None
    return pack_results(op, [rounded(<Tensor>out, code) for out in outs])


cdef list add_results(Call* call, Loops loops, Keys keys, Tensor x):
    """As the signature of `loops` has them."""
    cdef Py_ssize_t m = x.dims[x.ndim - 2], n = x.dims[x.ndim - 1], p = min(m, n)
    call.sizes[2], call.sizes[3] = n, p
    if loops is INV or loops is LOWER or loops is UPPER:
        return [add_result(call, keys, x.code, m, m)]
    if loops is DET or loops is SLOGDET:
        outs = [add_result(call, keys, x.code, ABSENT, ABSENT)]
        return outs if loops is DET else [*outs, add_result(call, keys, FLOAT64, ABSENT, ABSENT)]
    if loops is SVD_FULL or loops is SVD_REDUCED:
        return [
            add_result(call, keys, x.code, m, m if loops is SVD_FULL else p),
            add_result(call, keys, FLOAT64, p, ABSENT),
            add_result(call, keys, x.code, n if loops is SVD_FULL else p, n),
        ]
    outs = [add_result(call, keys, FLOAT64, p, ABSENT)]
    return [*outs, add_result(call, keys, x.code, m, m)] if loops is EIGH else outs


cdef object try_inv(Shortcut _self, Operator op, Keys keys, PyObject** args):
    return factorize(INV, op, keys, square_matrices(keys, args[0]))


cdef object try_cholesky(Shortcut _self, Operator op, Keys keys, PyObject** args):
    cdef Loops loops = UPPER if <object>args[1] is True else LOWER
    return factorize(loops, op, keys, square_matrices(keys, args[0]))


cdef object try_det(Shortcut _self, Operator op, Keys keys, PyObject** args):
    return factorize(DET, op, keys, square_matrices(keys, args[0]), "det")


cdef object try_slogdet(Shortcut _self, Operator op, Keys keys, PyObject** args):
    return factorize(SLOGDET, op, keys, square_matrices(keys, args[0]), "slogdet")


cdef object try_eigh(Shortcut _self, Operator op, Keys keys, PyObject** args):
    return factorize(EIGH, op, keys, square_matrices(keys, args[0]))


cdef object try_eigvalsh(Shortcut _self, Operator op, Keys keys, PyObject** args):
    return factorize(EIGVALSH, op, keys, square_matrices(keys, args[0]))


cdef object try_svd(Shortcut _self, Operator op, Keys keys, PyObject** args):
    cdef Loops loops = SVD_FULL if <object>args[1] is True else SVD_REDUCED
    return factorize(loops, op, keys, matrices(keys, args[0]))


cdef object try_svdvals(Shortcut _self, Operator op, Keys keys, PyObject** args):
    return factorize(SVDVALS, op, keys, matrices(keys, args[0]))


cdef object try_qr(Shortcut _self, Operator op, Keys keys, PyObject** args):
    cdef Call call
    cdef Tensor x = matrices(keys, args[0])
    if x is None or <object>args[1] not in ("reduced", "complete"):
        return None
    cdef Py_ssize_t m = x.dims[x.ndim - 2], n = x.dims[x.ndim - 1], p = min(m, n)
    cdef bint completes = m > n and <object>args[1] == "complete"
    cdef int code = result_code(x)
    cdef Loop reflect = REFLECTORS.for_code(working_code(code))
    cdef Loop expand = (Q_COMPLETE if completes else Q_REDUCED).for_code(working_code(code))
    if reflect is None or expand is None:
        return None
    x = converted(x, working_code(code), False)  # the first loop leaves R and the reflectors in it
    start_with(&call, 2, x)
    call.sizes[2], call.sizes[3] = n, p
    cdef Tensor scales = add_result(&call, keys, x.code, p, ABSENT)
    if run_call(&call, reflect, <double>x.size * p) & FAILED:
        return None
    start_with(&call, 3, x)
    add_vectors(&call, scales)
    cdef Tensor q = add_result(&call, keys, x.code, m, m if completes else p), r = alias(x)
    if run_call(&call, expand, <double>q.size * p) & FAILED:
        return None
    r.dims[r.ndim - 2] = q.dims[q.ndim - 1]
    finish_layout(r)
    return pack_results(op, [rounded(q, code), rounded(apply(TRIU, op, keys, r, 0), code)])


qr = shortcut(try_qr)  # (x, mode)
solve = shortcut(try_solve)  # (x1, x2)
inv = shortcut(try_inv)  # (x)
cholesky = shortcut(try_cholesky)  # (x, upper)
det = shortcut(try_det)  # (x)
slogdet = shortcut(try_slogdet)  # (x)
eigh = shortcut(try_eigh)  # (x)
eigvalsh = shortcut(try_eigvalsh)  # (x)
svd = shortcut(try_svd)  # (x, full_matrices)
svdvals = shortcut(try_svdvals)  # (x)

"""LU and Cholesky factorizations by the loops behind `numpy.linalg`.

Those are private to NumPy, so each call here is also ready to find none, and leave it to Python.
"""

from cpython.object cimport PyObject

import numpy as np

from tdispatch._core.bind cimport pack_results
from tdispatch._core.cpu.gufuncs cimport (
    Call,
    Loops,
    add_matrices,
    add_stack,
    add_vectors,
    in_dtype,
    run_call,
    start_call,
    widen_batch,
)
from tdispatch._core.cpu.loops cimport Loop, finish_loop
from tdispatch._core.cpu.shortcuts cimport shortcut
from tdispatch._core.dispatch cimport Operator
from tdispatch._core.dtypes cimport COMPLEX64, COMPLEX128, FLOAT16, FLOAT64, is_inexact, promote
from tdispatch._core.keys cimport CPU_ID, Keys, device_id
from tdispatch._core.tensor cimport Tensor, allocate, is_tensor

cdef enum:
    FAILED = 8  # the floating-point flag "invalid", by which a loop says that LAPACK gave up


cdef Loops loops_of(str name, str signature):
    return Loops(getattr(getattr(np.linalg, "_umath_linalg", None), name, None), signature)


cdef Loops SOLVE = loops_of("solve", "(m,m),(m,n)->(m,n)")
cdef Loops SOLVE_ONE = loops_of("solve1", "(m,m),(m)->(m)")
cdef Loops INV = loops_of("inv", "(m,m)->(m,m)")
cdef Loops LOWER = loops_of("cholesky_lo", "(m,m)->(m,m)")
cdef Loops UPPER = loops_of("cholesky_up", "(m,m)->(m,m)")
cdef Loops DET = loops_of("det", "(m,m)->()")
cdef Loops SLOGDET = loops_of("slogdet", "(m,m)->(),()")


cdef inline bint has_numbers(PyObject* value) noexcept:
    return is_tensor(value) and (<Tensor>value).size > 0 and (<Tensor>value).code != FLOAT16


cdef inline Tensor square_matrices(Keys keys, PyObject* value):
    """None unless there is something to compute."""
    if device_id(keys) != CPU_ID or not has_numbers(value):
        return None
    cdef Tensor x = <Tensor>value
    return x if x.ndim >= 2 and x.dims[x.ndim - 1] == x.dims[x.ndim - 2] else None


cdef inline int result_code(Tensor x) noexcept:
    return x.code if is_inexact(x.code) else FLOAT64


cdef inline int working_code(int code) noexcept:
    """NumPy computes in double precision, and rounds the result."""
    return COMPLEX128 if code >= COMPLEX64 else FLOAT64


cdef inline void start_with(Call* call, int operands, Tensor matrices) noexcept:
    start_call(call, operands)
    widen_batch(call, matrices, 2)
    call.sizes[1] = matrices.dims[matrices.ndim - 1]
    add_matrices(call, matrices)


cdef object try_solve(Operator _op, Keys keys, PyObject** args):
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
    # The result's shape continues the batch's. It has no more axes than the longer operand.
    call.batch.dims[call.batch.ndim] = call.sizes[1]
    call.batch.dims[call.batch.ndim + 1] = call.sizes[2] = b.dims[b.ndim - 1]
    out = allocate(keys, a.code, call.batch.ndim + core, call.batch.dims)
    if core == 2:
        add_matrices(&call, b)
        add_matrices(&call, out)
    else:
        add_vectors(&call, b)
        add_vectors(&call, out)
    if run_call(&call, loop, <double>(a.size + out.size) * call.sizes[1]) & FAILED:
        return None
    return in_dtype(out, code)


cdef Tensor map_matrices(Loops loops, Keys keys, PyObject* value):
    cdef Call call
    cdef Tensor x = square_matrices(keys, value)
    if x is None:
        return None
    cdef int code = result_code(x)
    cdef Loop loop = loops.for_code(working_code(code))
    if loop is None:
        return None
    x = in_dtype(x, working_code(code))
    cdef Tensor out = allocate(keys, x.code, x.ndim, x.dims)
    start_with(&call, 2, x)
    add_matrices(&call, out)
    if run_call(&call, loop, <double>x.size * call.sizes[1]) & FAILED:
        return None
    return in_dtype(out, code)


cdef object try_inv(Operator _op, Keys keys, PyObject** args):
    return map_matrices(INV, keys, args[0])


cdef object try_cholesky(Operator _op, Keys keys, PyObject** args):
    return map_matrices(UPPER if <object>args[1] is True else LOWER, keys, args[0])


cdef object measure_matrices(
    Loops loops, const char* name, int results, Operator op, Keys keys, PyObject* value
):
    cdef Call call
    cdef Tensor out, x = square_matrices(keys, value)
    if x is None:
        return None
    cdef int code = result_code(x)
    cdef Loop loop = loops.for_code(working_code(code))
    if loop is None:
        return None
    x = in_dtype(x, working_code(code))
    start_with(&call, 1 + results, x)
    cdef list outs = [allocate(keys, x.code, x.ndim - 2, x.dims) for _ in range(results)]
    for out in outs:
        add_stack(&call, out, 0)
    finish_loop(name, run_call(&call, loop, <double>x.size * call.sizes[1]))
    return pack_results(op, [in_dtype(out, code) for out in outs])


cdef object try_det(Operator op, Keys keys, PyObject** args):
    return measure_matrices(DET, "det", 1, op, keys, args[0])


cdef object try_slogdet(Operator op, Keys keys, PyObject** args):
    return measure_matrices(SLOGDET, "slogdet", 2, op, keys, args[0])


solve = shortcut(try_solve)  # (x1, x2)
inv = shortcut(try_inv)  # (x)
cholesky = shortcut(try_cholesky)  # (x, upper)
det = shortcut(try_det)  # (x)
slogdet = shortcut(try_slogdet)  # (x)

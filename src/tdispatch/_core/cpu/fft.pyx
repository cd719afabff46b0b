"""Fourier transforms by the loops behind `numpy.fft`, which are private and may be absent.

Single precision is checked here and left to NumPy, which picks the loop for it by `norm` and by its
own version.
"""

from cpython.object cimport PyObject
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport sqrt
from libc.string cimport memcpy

from tdispatch._core.base.numpy_internals import private_ufunc

from tdispatch._core.base.dtypes cimport COMPLEX128, COMPLEX64, FLOAT64, is_inexact, promote
from tdispatch._core.base.keys cimport CPU_ID, Keys, device_id
from tdispatch._core.calls.dispatch cimport Kernel, Operator
from tdispatch._core.kernels.numpy_backed cimport fast_path
from tdispatch._core.loops.arguments cimport axis_index, operand
from tdispatch._core.loops.gufuncs cimport (
    Call,
    Loops,
    add_stack,
    add_vectors,
    in_dtype,
    run_call,
    start_call,
    widen_batch,
)
from tdispatch._core.loops.inner_loops cimport Loop, finish_loop
from tdispatch._core.loops.unrecorded_views cimport real_code, with_axis_last
from tdispatch._core.tensors.tensor cimport MAX_DIMS, Tensor, allocate

cdef dict found = {}  # on first use, since `numpy.fft` takes time to import

cdef tuple NORMS = (None, "backward", "ortho", "forward")


cdef Loop loop_of(bytes name, bint inverse, bint real):
    if name not in found:
        gufunc = private_ufunc(f"fft._pocketfft_umath.{name.decode()}")
        signature = "(m),()->(n)" if inverse else "(n),()->(m)"
        found[name] = Loops(gufunc, signature, 1, (2 if inverse else 0) if real else 1)
    return (<Loops>found[name]).for_code(COMPLEX128)


cpdef int check_norm(str name, norm) except -1:
    if norm not in NORMS:
        raise ValueError(f"{name}: 'norm' is 'backward', 'ortho' or 'forward', got {norm!r}")
    return 0


cdef object count_points(str name, Tensor x, n, int axis, norm, bint inverse, bint real):
    """The length of the signal. With `real`, the signal is, and its transform is only a half."""
    points = n if n is not None else 2 * (x.dims[axis] - 1) if real and inverse else x.dims[axis]
    if points < 1:
        why = "" if n is not None else f" from an axis of size {x.dims[axis]}. Pass 'n'"
        raise ValueError(f"{name} needs at least 1 point, got {points}{why}")
    check_norm(name, norm)
    if real and not inverse and x.code >= COMPLEX64:
        raise TypeError(f"{name}: 'x' must be real, got {x.dtype}. Use fft or ifft")
    return points


def points_of(str name not None, Tensor x not None, n, axis, norm, *, bint inverse):
    """The checks of `rfft` or `irfft`, for an operator that is made of one. Gives their `n`."""
    return count_points(name, x, n, range(x.ndim)[axis], norm, inverse, True)


cdef int result_code(int code, bint is_real) noexcept:
    if not is_inexact(code):
        code = FLOAT64
    return real_code(code) if is_real else promote(code, COMPLEX64)


cdef Tensor transform(Operator op, Keys keys, PyObject** args, bytes name, bint inverse, bint real):
    """The arguments are `(x, n, axis, norm)`."""
    cdef Tensor x = operand(args[0], keys)
    cdef int axis = axis_index(op, <object>args[2], x.ndim)
    cdef int source = FLOAT64 if real and not inverse else COMPLEX128
    cdef int code = result_code(x.code, real and inverse)
    norm = <object>args[3]
    count = count_points(op.name, x, <object>args[1], axis, norm, inverse, real)
    if count > PY_SSIZE_T_MAX:
        raise ValueError(f"{op.name}: {count} points are too many for a tensor")
    cdef Py_ssize_t points = count
    cdef Py_ssize_t dims[MAX_DIMS]
    memcpy(dims, x.dims, x.ndim * sizeof(Py_ssize_t))
    dims[axis] = points // 2 + 1 if source == FLOAT64 else points
    if device_id(keys) != CPU_ID:
        return allocate(keys, code, x.ndim, dims)
    if x.size == 0 or real_code(code) != FLOAT64:
        return None
    if source == FLOAT64 and points % 2:
        name = b"rfft_n_odd"
    cdef Loop loop = loop_of(name, inverse, real)
    if loop is None:
        return None

    cdef Tensor scale = allocate(keys, FLOAT64, 0, NULL)
    (<double*>scale.data)[0] = 1 / (
        sqrt(points) if norm == "ortho" else 1.0 if <bint>(norm == "forward") == inverse else points
    )
    cdef Tensor out = allocate(keys, code, x.ndim, dims)
    cdef Tensor lines = with_axis_last(in_dtype(x, source), axis)
    cdef Tensor results = with_axis_last(out, axis)
    cdef Call call
    start_call(&call, 3)
    widen_batch(&call, lines, 1)
    call.sizes[1], call.sizes[2] = x.dims[axis], dims[axis]
    add_vectors(&call, lines)
    add_stack(&call, scale, 0)
    add_vectors(&call, results)
    finish_loop(name, run_call(&call, loop, 4.0 * out.size, name))
    return out


cdef object try_fft(Kernel _self, Operator op, Keys keys, PyObject** args):
    return transform(op, keys, args, b"fft", inverse=False, real=False)


cdef object try_ifft(Kernel _self, Operator op, Keys keys, PyObject** args):
    return transform(op, keys, args, b"ifft", inverse=True, real=False)


cdef object try_rfft(Kernel _self, Operator op, Keys keys, PyObject** args):
    return transform(op, keys, args, b"rfft_n_even", inverse=False, real=True)


cdef object try_irfft(Kernel _self, Operator op, Keys keys, PyObject** args):
    return transform(op, keys, args, b"irfft", inverse=True, real=True)


fft = fast_path(try_fft)  # (x, n, axis, norm), as are the others
ifft = fast_path(try_ifft)
rfft = fast_path(try_rfft)
irfft = fast_path(try_irfft)

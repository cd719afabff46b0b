"""Fourier transforms by the loops behind `numpy.fft`, which are private and may be absent.

Single precision is left to NumPy, which picks the loop for it by `norm` and by its own version.
"""

from cpython.object cimport PyObject
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport sqrt
from libc.string cimport memcpy

from tdispatch._core.internals import private_ufunc

from tdispatch._core.cpu.gufuncs cimport (
    Call,
    Loops,
    add_stack,
    add_vectors,
    in_dtype,
    run_call,
    start_call,
    widen_batch,
)
from tdispatch._core.cpu.loops cimport Loop, finish_loop
from tdispatch._core.cpu.views cimport with_axis_last
from tdispatch._core.dispatch cimport Operator
from tdispatch._core.dtypes cimport COMPLEX128, FLOAT64, is_inexact
from tdispatch._core.keys cimport CPU_ID, Keys, device_id
from tdispatch._core.shortcuts cimport Shortcut, shortcut
from tdispatch._core.tensor cimport MAX_DIMS, Tensor, allocate, is_tensor

cdef dict found = {}  # on first use, since `numpy.fft` takes time to import

cdef tuple NORMS = (None, "backward", "ortho", "forward")


cdef Loop loop_of(bytes name, bint inverse, bint real):
    if name not in found:
        gufunc = private_ufunc(f"fft._pocketfft_umath.{name.decode()}")
        signature = "(m),()->(n)" if inverse else "(n),()->(m)"
        found[name] = Loops(gufunc, signature, 1, (2 if inverse else 0) if real else 1)
    return (<Loops>found[name]).for_code(COMPLEX128)


cdef Tensor transform(Keys keys, PyObject** args, bytes name, bint inverse, bint real):
    """The arguments are `(x, n, axis, norm)`. With `real`, the signal is."""
    if device_id(keys) != CPU_ID or not is_tensor(args[0]):
        return None
    cdef Tensor x = <Tensor>args[0]
    cdef int source = FLOAT64 if real and not inverse else COMPLEX128
    n, norm = <object>args[1], <object>args[3]
    if x.size == 0 or (is_inexact(x.code) and x.code != FLOAT64 and x.code != source):
        return None
    if not -x.ndim <= <object>args[2] < x.ndim or not (n is None or 0 < n <= PY_SSIZE_T_MAX):
        return None
    cdef int axis = <object>args[2] % x.ndim
    cdef Py_ssize_t points = x.dims[axis] if n is None else n
    if real and inverse and n is None:
        points = 2 * (points - 1)
    if source == FLOAT64 and points % 2:
        name = b"rfft_n_odd"
    cdef Loop loop = loop_of(name, inverse, real)
    if loop is None or points == 0 or norm not in NORMS:
        return None

    cdef Tensor scale = allocate(keys, FLOAT64, 0, NULL)
    (<double*>scale.data)[0] = 1 / (
        sqrt(points) if norm == "ortho" else 1.0 if <bint>(norm == "forward") == inverse else points
    )
    cdef Py_ssize_t dims[MAX_DIMS]
    memcpy(dims, x.dims, x.ndim * sizeof(Py_ssize_t))
    dims[axis] = points // 2 + 1 if source == FLOAT64 else points
    cdef Tensor out = allocate(keys, FLOAT64 if real and inverse else COMPLEX128, x.ndim, dims)
    cdef Tensor lines = with_axis_last(in_dtype(x, source), axis)
    cdef Tensor results = with_axis_last(out, axis)
    cdef Call call
    start_call(&call, 3)
    widen_batch(&call, lines, 1)
    call.sizes[1], call.sizes[2] = x.dims[axis], dims[axis]
    add_vectors(&call, lines)
    add_stack(&call, scale, 0)
    add_vectors(&call, results)
    finish_loop(name, run_call(&call, loop, 4.0 * out.size))
    return out


cdef object try_fft(Shortcut _self, Operator _op, Keys keys, PyObject** args):
    return transform(keys, args, b"fft", inverse=False, real=False)


cdef object try_ifft(Shortcut _self, Operator _op, Keys keys, PyObject** args):
    return transform(keys, args, b"ifft", inverse=True, real=False)


cdef object try_rfft(Shortcut _self, Operator _op, Keys keys, PyObject** args):
    return transform(keys, args, b"rfft_n_even", inverse=False, real=True)


cdef object try_irfft(Shortcut _self, Operator _op, Keys keys, PyObject** args):
    return transform(keys, args, b"irfft", inverse=True, real=True)


fft = shortcut(try_fft)  # (x, n, axis, norm), as are the others
ifft = shortcut(try_ifft)
rfft = shortcut(try_rfft)
irfft = shortcut(try_irfft)

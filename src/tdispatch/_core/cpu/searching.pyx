"""Choosing between elements, and finding those that are not zero."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

import numpy as np

from tdispatch._core.base.numpy_internals import private_ufunc
from tdispatch._core.cpu.elementwise import Elementwise
from tdispatch._core.cpu.reductions import Reduction

from tdispatch._core.base.dtypes cimport (
    BOOL,
    COMPLEX64,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT8,
    UINT64,
    UINT8,
    Item,
    code_of,
    code_of_number,
    code_of_scalar,
    itemsizes,
    pack,
    promote,
    strong,
)
from tdispatch._core.base.keys cimport CPU_ID, Keys, device_id
from tdispatch._core.base.observers cimport ELEMENTS, OTHER, AnyLoop, Work, is_observed
from tdispatch._core.calls.bind cimport as_tuple
from tdispatch._core.calls.dispatch cimport Kernel, KernelFunction, Operator
from tdispatch._core.cpu.reductions_large cimport BUFFER
from tdispatch._core.loops.arguments cimport code_of_operand, compiled, noted, operand
from tdispatch._core.tensors.chains cimport run_on_walk
from tdispatch._core.tensors.copying cimport converted
from tdispatch._core.tensors.noting cimport start_work
from tdispatch._core.tensors.strided cimport (
    InnerLoop,
    Walk,
    add_operand,
    add_tensor,
    allocate_along,
    broadcast,
    lengthen_inner_loop,
    merge_axes,
    run_walk,
    sort_axes,
    start_walk,
)
from tdispatch._core.tensors.tensor cimport NOT_FLAT, Shape, Tensor, allocate, is_tensor
from tdispatch._core.tensors.wrapping cimport as_ndarray, from_ndarray, scalar_tensor
from tdispatch._core.threads.sweeps cimport SMALL, SWEEP_AXES

cdef extern from "numpy/arrayobject.h":
    cnp.npy_intp PyArray_CountNonzero(cnp.ndarray) except -1

cdef extern from "choice_loops.h":
    AnyLoop choose "td_choose"

cnp.import_array()


cdef int choose_as_work(Walk* walk, Py_ssize_t itemsize) except -1:
    cdef Work work
    start_work(&work, OTHER, "where", <void*>choose, <void*>itemsize, 3, 4)
    work.high[0], work.high[1], work.high[2], work.high[3] = 1, itemsize, itemsize, itemsize
    work.splits, work.weight = ELEMENTS, 16
    return run_on_walk(&work, walk)


cdef object run_where(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef int i, code = strong(promote(code_of_operand(args[1]), code_of_operand(args[2])))
    cdef int[3] wanted = [BOOL, code, code]
    cdef bint casts = False, computes = device_id(keys) == CPU_ID
    cdef Item scalars[3]
    cdef Shape shape
    cdef Walk walk
    cdef Tensor x, out
    cdef double size = 1
    shape.ndim = 0
    for i in range(3):
        if not is_tensor(args[i]):
            pack(<object>args[i], wanted[i], &scalars[i])
        elif broadcast(&shape, <Tensor>args[i]):
            casts |= (<Tensor>args[i]).code != wanted[i]
        else:
            shapes = [str(getattr(arg, "shape", ())) for arg in as_tuple(args, 3)]
            raise ValueError(f"{op.name}: shapes {' and '.join(shapes)} do not broadcast")
    for i in range(shape.ndim):
        size *= shape.dims[i]
    if computes and casts and size > SMALL:  # NumPy casts piece by piece
        return from_ndarray(np.where(*[
            as_ndarray(<Tensor>args[i]) if is_tensor(args[i]) else <object>args[i] for i in range(3)
        ]))
    cdef list copies = [] if casts else None
    start_walk(&walk, shape.ndim, shape.dims)
    for i in range(3):
        if is_tensor(args[i]):
            x = <Tensor>args[i]
            if computes and x.code != wanted[i]:
                x = converted(x, wanted[i], True)
                copies.append(x)
            add_tensor(&walk, x)
        else:
            add_operand(&walk, <char*>&scalars[i], 0, NULL, NULL)
    sort_axes(&walk)
    out = allocate_along(&walk, keys, code, shape.ndim, shape.dims)
    if computes and out.size:
        add_tensor(&walk, out)
        merge_axes(&walk)
        if out.size <= SMALL or walk.ndim > SWEEP_AXES:
            lengthen_inner_loop(&walk)
        if out.size > SMALL or is_observed():
            choose_as_work(&walk, itemsizes[code])
        else:
            run_walk(&walk, <InnerLoop>choose, <void*>itemsizes[code])
    return out


where = noted(run_where)


@cython.final
cdef class Clip(Kernel):
    """The CPU and Meta kernel for `(x, min, max)`. As in NumPy, the bounds decide the ufunc."""

    cdef Kernel both, lower, upper

    def __cinit__(self, str name not None):
        self.function, self.is_noted = <KernelFunction>run_clip, True
        clip = private_ufunc("_core.umath.clip")
        self.both = None if clip is None else Elementwise(name, clip)
        self.lower, self.upper = Elementwise(name, np.maximum), Elementwise(name, np.minimum)


cdef object run_clip(Clip self, Operator op, Keys keys, PyObject** args):
    cdef int bits, code = code_of_operand(args[0])
    cdef PyObject* pair[2]
    low, high = <object>args[1], <object>args[2]
    if INT8 <= code <= UINT64:  # an integer that the dtype can't hold may be no bound at all
        bits = 8 * itemsizes[code] - (code < UINT8)
        largest = <object>(~<uint64_t>0 >> 64 - bits)
        if type(low) is int and low <= (~largest if code < UINT8 else 0):
            low = None
        if type(high) is int and high >= largest:
            high = None
    if low is not None and high is not None:
        if self.both is None:
            return clip_in_two_steps(self, op, keys, args)
        return self.both.function(self.both, op, keys, args)
    if low is None and high is None:
        return converted(operand(args[0], keys), strong(code), True)
    cdef Kernel kernel = self.upper if low is None else self.lower
    pair[0], pair[1] = args[0], args[2 if low is None else 1]
    return kernel.function(kernel, op, keys, pair)


cdef object clip_in_two_steps(Clip self, Operator op, Keys keys, PyObject** args):
    cdef PyObject* pair[2]
    operands = as_tuple(args, 3)
    # Promotion is not associative, so x first takes the dtype of all three.
    dtype = np.result_type(*[item.dtype if type(item) is Tensor else item for item in operands])
    x = converted(operand(args[0], keys), code_of(dtype), True)
    pair[0], pair[1] = <PyObject*>x, args[1]
    x = self.lower.function(self.lower, op, keys, pair)
    pair[0], pair[1] = <PyObject*>x, args[2]
    return self.upper.function(self.upper, op, keys, pair)


ctypedef fused Bits:
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef inline Py_ssize_t find_bits(Tensor x, Bits mask, cnp.npy_intp* found) noexcept:
    cdef Py_ssize_t i, count = 0, step = x.step, size = x.size
    cdef char* data = x.data
    if found == NULL:
        for i in range(size):
            count += (<Bits*>(data + i * step))[0] & mask != 0
    else:
        for i in range(size):
            found[count] = i
            count += (<Bits*>(data + i * step))[0] & mask != 0
    return count


cdef Py_ssize_t find_nonzero(Tensor x, cnp.npy_intp* found) except -1:
    """How many there are. `found`, unless NULL, has room for x.size and gets their flat indices."""
    if x.code >= COMPLEX64 or x.step == NOT_FLAT:
        x = converted(x, BOOL, False)
    # A float is zero if all its bits but the sign are.
    if itemsizes[x.code] == 8:
        return find_bits(x, <uint64_t>(~0ULL >> (x.code == FLOAT64)), found)
    if itemsizes[x.code] == 4:
        return find_bits(x, <uint32_t>(0xFFFFFFFFU >> (x.code == FLOAT32)), found)
    if itemsizes[x.code] == 2:
        return find_bits(x, <uint16_t>(0xFFFF >> (x.code == FLOAT16)), found)
    return find_bits(x, <uint8_t>0xFF, found)


cdef enum:
    FEW = 256  # beyond this many elements, NumPy's vector instructions make up for its call

cdef int INTP = code_of_number(cnp.NPY_INTP)
cdef Kernel COUNT = Reduction(np.add, of_truth=True)


cdef object run_count_nonzero(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Tensor out, x = operand(args[0], keys)
    cdef bint is_total = args[1] == <PyObject*>None and <object>args[2] is not True
    if device_id(keys) != CPU_ID or not is_total or (x.size <= BUFFER and is_observed()):
        return COUNT.function(COUNT, op, keys, args)
    out = allocate(keys, INTP, 0, NULL)
    if x.size <= (FEW if x.code < FLOAT16 else BUFFER):
        (<cnp.npy_intp*>out.data)[0] = find_nonzero(x, NULL)
    else:
        if x.code >= FLOAT32:  # NumPy counts floats one by one, and bools by vectors
            x = converted(x, BOOL, True)
        (<cnp.npy_intp*>out.data)[0] = PyArray_CountNonzero(as_ndarray(x))
    return out


count_nonzero = noted(run_count_nonzero)


cdef object run_nonzero(Kernel _self, Operator op, Keys keys, PyObject** args):
    """For the CPU alone, since values decide the shape."""
    cdef Tensor index, x = operand(args[0], keys)
    cdef cnp.npy_intp found[FEW]
    cdef Py_ssize_t i, count
    cdef int axis
    if x.ndim == 0:
        raise ValueError(f"{op.name}: a 0-d tensor has no indices. Use x.reshape(1) first")
    if x.size > FEW:
        return [from_ndarray(array) for array in as_ndarray(x).nonzero()]
    count = find_nonzero(x, found)
    cdef list indices = [allocate(keys, INTP, 1, &count) for _ in range(x.ndim)]
    for axis in range(x.ndim - 1, 0, -1):
        index = <Tensor>indices[axis]
        for i in range(count):
            (<cnp.npy_intp*>index.data)[i] = found[i] % x.dims[axis]
            found[i] //= x.dims[axis]
    memcpy((<Tensor>indices[0]).data, found, count * sizeof(cnp.npy_intp))
    return indices


nonzero = compiled(run_nonzero)


cdef object run_searchsorted(Kernel _self, Operator _op, Keys keys, PyObject** args):
    """For the CPU alone. A Python number promotes with x1, whatever the dtype of `sorter`."""
    cdef Tensor x1 = operand(args[0], keys)
    x2 = <object>args[1]
    if is_tensor(args[1]):
        x2 = as_ndarray(<Tensor>x2)
    elif x1.code >= FLOAT16:
        x2 = as_ndarray(scalar_tensor(x2, promote(x1.code, code_of_scalar(x2)), keys))
    elif type(x2) is int and x1.code == UINT64 and 0 <= x2 < 2 ** <object>64:
        x2 = np.uint64(x2)  # as an int64, NumPy would compare it in float64
    sorter = None if args[3] == <PyObject*>None else as_ndarray(operand(args[3], keys))
    places = as_ndarray(x1).searchsorted(x2, <object>args[2], sorter)
    return from_ndarray(cnp.PyArray_FROM_O(places))


searchsorted = compiled(run_searchsorted)

"""A user's C function as a kernel. `include/tdispatch.h` says what it gets."""

cimport cython
from cpython.exc cimport PyErr_Occurred
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int32_t, int64_t
from tdispatch_abi cimport TD_ABI_VERSION, TDCall, TDLayout

from array import array

from tdispatch.errors import MissingKernelError

from tdispatch._core.base.dtypes cimport DTYPES, code_of
from tdispatch._core.base.keys cimport CPU_ID, Keys, device_id, device_of
from tdispatch._core.calls.bind cimport MAX_ARGUMENTS, has, pack_results
from tdispatch._core.calls.dispatch cimport Kernel, KernelFunction, Operator
from tdispatch._core.kernels.python_kernel cimport code_as_tensor, scalars_as_tensors
from tdispatch._core.tensors.copying cimport converted, copy_into
from tdispatch._core.tensors.tensor cimport MAX_DIMS, Tensor, allocate, is_contiguous, is_tensor

# The header's TDKernel, which we may call without the GIL.
ctypedef int (*Target)(void**, const int64_t*, TDCall*) noexcept nogil

cpdef enum Kind:
    TENSOR, INT, FLOAT, BOOL, DTYPE, INTS, FLOATS, STR

cdef union Number:
    int64_t whole
    double real

cdef struct Frame:
    TDCall call  # first, so that `allocate` finds the frame from it
    PyObject* kernel
    PyObject* results  # a list, or None if the operator has no results
    void* data[2 * MAX_ARGUMENTS]
    int64_t sizes[MAX_ARGUMENTS]
    TDLayout layouts[MAX_ARGUMENTS]
    Number numbers[2 * MAX_ARGUMENTS]

ABI_VERSION = TD_ABI_VERSION
cdef dict ERRORS = {1: ValueError, 2: TypeError, 3: IndexError}


@cython.final
cdef class NativeKernel(Kernel):
    """`slots` has (Kind, dtype or None) for each argument of `op`, and then for each result.

    It declines a call with other dtypes.
    """

    cdef Target target
    cdef object owner  # keeps the code alive
    cdef Operator op
    cdef bint contiguous
    cdef bint nogil
    cdef int results
    cdef Kind kinds[2 * MAX_ARGUMENTS]
    cdef int codes[2 * MAX_ARGUMENTS]  # -1 for any

    def __cinit__(
        self, size_t address, owner, Operator op not None, list slots not None, bint contiguous,
        bint nogil,
    ):
        if address == 0 or len(slots) != op.count + len(op.sources) or sizeof(Py_ssize_t) != 8:
            raise ValueError(f"this is no native kernel for {op.name} on a 64-bit machine")
        self.function = <KernelFunction>run_native
        self.target, self.owner, self.op = <Target><void*>address, owner, op
        self.contiguous, self.nogil, self.results = contiguous, nogil, len(op.sources)
        for i, (kind, dtype) in enumerate(slots):
            self.kinds[i], self.codes[i] = kind, -1 if dtype is None else code_of(dtype)


cdef inline bint is_ready(NativeKernel self, int i, PyObject* value) noexcept:
    """Whether this is a tensor that the kernel can have as it is. An empty one may be resized."""
    return (
        is_tensor(value) and (<Tensor>value).size and self.codes[i] in (-1, (<Tensor>value).code)
        and (is_contiguous(<Tensor>value) or not self.contiguous)
    )


cdef bint takes_dtype(NativeKernel self, PyObject** args, int i) noexcept:
    if self.codes[i] < 0 or args[i] == <PyObject*>None:
        return True
    if is_tensor(args[i]):
        return (<Tensor>args[i]).code == self.codes[i]
    return code_as_tensor(self.op, args, <object>args[i]) == self.codes[i]


cdef inline void put_tensor(Frame* frame, int i, Tensor tensor) noexcept:
    frame.data[i], frame.sizes[i] = tensor.data, tensor.size
    frame.layouts[i] = TDLayout(
        <int64_t*>tensor.dims, <int64_t*>tensor.strides, tensor.ndim, tensor.code
    )


cdef object run_native(NativeKernel self, Operator op, Keys keys, PyObject** args):
    cdef Frame frame
    cdef list kept = None, results = None
    cdef int i
    if device_id(keys) != CPU_ID or op is not self.op:
        raise MissingKernelError(f"the native kernel of {op.name} can't run on {device_of(keys)}")
    for i in range(op.count):
        if is_ready(self, i, args[i]):
            put_tensor(&frame, i, <Tensor>args[i])
        elif not takes_dtype(self, args, i):
            return NotImplemented
        else:
            kept = put_argument(self, &frame, keys, args, i, kept)
    if self.results:
        results = [None] * self.results
        for i in range(op.count, op.count + self.results):
            frame.numbers[i].whole, frame.data[i] = 0, &frame.numbers[i]
    frame.call = TDCall(TD_ABI_VERSION, op.count, &frame.layouts[0], allocate_result, NULL)
    frame.kernel, frame.results = <PyObject*>self, <PyObject*>results
    cdef int status = call(self, &frame)
    if status or PyErr_Occurred() != NULL:
        check_status(op, status, frame.call.error, results)
    if kept is not None:
        write_back(op, args, kept)
    return None if results is None else collect(self, &frame, args, results)


cdef inline int call(NativeKernel self, Frame* frame) noexcept:
    if not self.nogil:
        return self.target(frame.data, frame.sizes, &frame.call)
    with nogil:
        return self.target(frame.data, frame.sizes, &frame.call)


cdef list put_argument(
    NativeKernel self, Frame* frame, Keys keys, PyObject** args, int i, list kept
):
    """Returns `kept`, to which any (position, object) that the frame points into is added."""
    cdef Kind kind = self.kinds[i]
    cdef Py_ssize_t size
    value = <object>args[i]
    frame.data[i], frame.sizes[i] = &frame.numbers[i], 1
    if value is None:
        frame.data[i], frame.sizes[i] = NULL, 0
    elif kind == FLOAT:
        frame.numbers[i].real = value
    elif kind == DTYPE:
        frame.numbers[i].whole = code_of(value)
    elif kind == INT or kind == BOOL:
        frame.numbers[i].whole = value
    elif kind == STR:
        frame.data[i] = <void*>PyUnicode_AsUTF8AndSize(value, &size)
        frame.sizes[i] = size
    else:
        if kind == TENSOR:
            value = prepared(self, i, <Tensor>scalars_as_tensors(self.op, keys, args, value))
            put_tensor(frame, i, <Tensor>value)
        else:
            frame.sizes[i] = len(value)
            value = array("q" if kind == INTS else "d", value or (0,))  # not NULL, even if empty
            frame.data[i] = <void*><size_t>value.buffer_info()[0]
        kept = [(i, value), *(kept or ())]
    return kept


cdef Tensor prepared(NativeKernel self, int i, Tensor tensor):
    return tensor if is_ready(self, i, <PyObject*>tensor) else converted(tensor, tensor.code, False)


cdef int write_back(Operator op, PyObject** args, list kept) except -1:
    for i, copy in kept:
        if has(op.written, i):
            copy_into(<Tensor>args[<int>i], <Tensor>copy)
    return 0


cdef void* allocate_result(
    TDCall* call, int32_t result, int32_t code, int32_t ndim, const int64_t* shape
) noexcept with gil:
    """An error waits in the result's place, since the kernel may be in no state to carry one."""
    cdef NativeKernel self = <NativeKernel>(<Frame*>call).kernel
    cdef list results = <list>(<Frame*>call).results
    cdef Tensor tensor
    cdef int slot = self.op.count + result
    if not 0 <= result < self.results or self.kinds[slot] != TENSOR or results[result] is not None:
        call.error = "it asked for a result that is no Tensor, or for one result twice"
        return NULL
    try:
        if not (0 <= code < DTYPES and 0 <= ndim <= MAX_DIMS and self.codes[slot] in (-1, code)):
            raise TypeError(
                f"the native kernel of {self.op.name} asked for a result with dtype code {code} "
                f"and {ndim} dimensions, which its signature does not allow"
            )
        tensor = results[result] = allocate(0, code, ndim, <Py_ssize_t*>shape)
        return tensor.data
    except Exception as error:
        results[result] = error
        return NULL


cdef int check_status(Operator op, int status, const char* message, list results) except -1:
    if PyErr_Occurred() != NULL:
        return -1
    for result in results or ():
        if isinstance(result, Exception):
            raise result
    text = f"its native kernel returned {status}"
    if message != NULL:
        text = message.decode("utf-8", "replace")
    raise ERRORS.get(status, RuntimeError)(f"{op.name}: {text}")


cdef object collect(NativeKernel self, Frame* frame, PyObject** args, list results):
    cdef int i, slot, source
    for i in range(self.results):
        slot, source = self.op.count + i, self.op.sources[i]
        if self.kinds[slot] == FLOAT:
            results[i] = frame.numbers[slot].real
        elif self.kinds[slot] == INT:
            results[i] = frame.numbers[slot].whole
        elif self.kinds[slot] == BOOL:
            results[i] = frame.numbers[slot].whole != 0
        elif source >= 0:
            results[i] = <object>args[source]
        elif isinstance(results[i], Exception):
            raise results[i]
        elif results[i] is None:
            raise TypeError(f"the native kernel of {self.op.name} did not allocate result {i}")
    return pack_results(self.op, results)


def open_capsule(capsule):
    """A capsule's name and the address in it."""
    cdef const char* name = PyCapsule_GetName(capsule)
    address = <size_t>PyCapsule_GetPointer(capsule, name)
    return "" if name == NULL else name.decode("utf-8", "replace"), address

"""The parts of buffers that an ndarray shows, and that can therefore be read and written unseen.

Each has a copy of its bytes, by which such a write shows. And a step's write must be guarded, since
the ndarray may be read afterwards.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.string cimport memcmp, memcpy

from tdispatch._core.jit.steps import Untraceable

from tdispatch._core.base.capi cimport refcount
from tdispatch._core.tensors.strided cimport extent

cnp.import_array()


@cython.final
@cython.no_gc
cdef class Exposure:
    pass


cdef inline char* seen_at(Exposure exposure, char* address) noexcept:
    return <char*>exposure.seen + (address - exposure.low)


cdef inline bint is_over(Exposure exposure) noexcept:
    """Whether no tensor is left on the foreign ndarray, which may then be filled anew."""
    return exposure.wrapper is not None and refcount(<PyObject*>exposure.storage) == 1


cdef bint is_out_of_reach(Exposure exposure) except -1:
    """Whether nothing but tensors holds the foreign ndarray, as after `asarray([1, 2])`."""
    if exposure.wrapper is None:
        return False
    cdef Tensor tensor = exposure.wrapper()
    cdef PyObject* array = <PyObject*>exposure.storage.owner
    cdef Py_ssize_t holders = 1 + (tensor is not None and <PyObject*>tensor.wrapped == array)
    while array != NULL and cnp.PyArray_Check(<object>array) and refcount(array) == holders:
        array, holders = cnp.PyArray_BASE(<cnp.ndarray>array), 1
    return array == NULL


cdef object root_of(object owner):
    while isinstance(owner, cnp.ndarray) and owner.base is not None:
        owner = owner.base
    return owner


cdef void see(Buffer buffer, char* low, char* high) noexcept:
    """These bytes are as a noted step has left them."""
    cdef Exposure exposure
    cdef char* start
    cdef char* end
    for exposure in buffer.exposures or ():
        start, end = max(low, exposure.low), min(high, exposure.high)
        if start < end:
            memcpy(seen_at(exposure, start), start, end - start)


@cython.final
cdef class Exposures:
    def __cinit__(self):
        self.all, self.changed, self.by_root = [], [], {}

    cdef Exposure add(self, Buffer buffer, Tensor tensor):
        cdef Exposure exposure = Exposure.__new__(Exposure)
        exposure.buffer, exposure.storage = buffer, tensor.storage
        exposure.low, exposure.high = extent(tensor)
        exposure.seen = bytearray(exposure.low[:exposure.high - exposure.low])
        root = root_of(tensor.storage.owner)
        if isinstance(root, cnp.ndarray):
            self.by_root.setdefault(id(root), []).append(exposure)
        buffer.exposures = [*(buffer.exposures or ()), exposure]
        self.all.append(exposure)
        return exposure

    cdef list sharing_root(self, Tensor tensor):
        """Those that a tensor which was made of an ndarray may overlap."""
        root = root_of(tensor.storage.owner)
        found = self.by_root.get(id(root), []) if isinstance(root, cnp.ndarray) else self.all
        found[:] = [exposure for exposure in found if not is_over(exposure)]
        return found

    cdef int use(self, Buffer buffer, char* low, char* high, bint is_write) except -1:
        """These bytes are about to be read or written."""
        cdef Exposure exposure
        cdef char* start
        cdef char* end
        for exposure in buffer.exposures or ():
            start, end = max(low, exposure.low), min(high, exposure.high)
            if start >= end:
                continue
            is_changing = any([other is exposure for other, _, _ in self.changed])
            if not is_changing and memcmp(start, seen_at(exposure, start), end - start):
                raise Untraceable("unseen write")
            if is_write:
                self.changed.append((exposure, <size_t>start, <size_t>end))
        return 0

    cdef list take_changes(self):
        """The noted writes have happened. Returns those that an ndarray may now show."""
        cdef Exposure exposure
        cdef size_t start, end
        changed, self.changed = self.changed, []
        for exposure, start, end in changed:
            memcpy(seen_at(exposure, <char*>start), <char*>start, end - start)
        return [
            (exposure.buffer, start, end) for exposure, start, end in changed
            if not is_out_of_reach(exposure)
        ]

    cdef int check(self) except -1:
        cdef Exposure exposure
        for exposure in self.all:
            if not is_over(exposure):
                self.use(exposure.buffer, exposure.low, exposure.high, False)
        return 0

    cdef int close(self) except -1:
        """Let go of the run's memory."""
        cdef Exposure exposure
        for exposure in [*self.all, *[item for items in self.by_root.values() for item in items]]:
            exposure.buffer.exposures = None
        self.all, self.changed, self.by_root = [], [], {}
        return 0

"""The memory that a tensor and its views share. It never moves or changes its size."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.string cimport memset

from tdispatch._core.base.capi cimport CYTHON_USE_FREELISTS, refcount
from tdispatch._core.tensors.blocks cimport give_block, new_block, take_block

cnp.import_array()

cdef enum:
    CACHE_LINE = 64


@cython.final
@cython.no_gc  # the owner is a plain ndarray, which the collector can't see into anyway
@cython.freelist(256)
cdef class Storage:
    def __dealloc__(self):
        if self.allocation != NULL:
            PyMem_Free(self.allocation)
        elif self.is_block and CYTHON_USE_FREELISTS and refcount(<PyObject*>self.owner) == 1:
            give_block(<cnp.ndarray>self.owner)
        elif self.owner is not None and cnp.PyArray_BASE(self.owner) != NULL:
            # Its base may be another Storage, and so on. A tuple frees a chain without recursion.
            self.owner = (self.owner,)


cdef Storage new_storage(Py_ssize_t nbytes, bint zeroed):
    global births
    cdef Storage storage = Storage.__new__(Storage)
    cdef Py_ssize_t room
    births += 1
    storage.nbytes, storage.born = nbytes, births
    if nbytes <= <Py_ssize_t>sizeof(storage.small):
        storage.start = <char*>storage.small  # Cython zeroes a new object
    elif nbytes < LARGE:
        room = nbytes + (-nbytes & INLINE_BYTES - 1) if nbytes <= REUSED_BYTES else nbytes
        storage.allocation = PyMem_Malloc(room + CACHE_LINE)
        if storage.allocation == NULL:
            raise MemoryError
        storage.start = aligned(storage.allocation)
        if zeroed:
            memset(storage.start, 0, nbytes)
    elif zeroed or nbytes > PY_SSIZE_T_MAX - CACHE_LINE:  # the system zeroes a page when it is used
        storage.owner = new_block(nbytes, zeroed)
        storage.start = cnp.PyArray_BYTES(storage.owner)
    else:
        storage.owner, storage.is_block = take_block(nbytes + CACHE_LINE), True
        storage.start = aligned(cnp.PyArray_DATA(storage.owner))
    return storage


cdef inline char* aligned(void* allocation) noexcept:
    return <char*>((<size_t>allocation + CACHE_LINE) & ~<size_t>(CACHE_LINE - 1))

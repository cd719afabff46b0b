"""The memory that a tensor and its views share. It never moves or changes its size."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.string cimport memset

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
        elif self.owner is not None and cnp.PyArray_BASE(self.owner) != NULL:
            # Its base may be another Storage, and so on. A tuple frees a chain without recursion.
            self.owner = (self.owner,)


cdef Storage new_storage(Py_ssize_t nbytes, bint zeroed):
    cdef Storage storage = Storage.__new__(Storage)
    storage.nbytes = nbytes
    if nbytes <= <Py_ssize_t>sizeof(storage.small):
        storage.start = <char*>storage.small  # Cython zeroes a new object
    elif nbytes < LARGE:
        storage.allocation = PyMem_Malloc(nbytes + CACHE_LINE)
        if storage.allocation == NULL:
            raise MemoryError
        storage.start = <char*>((<size_t>storage.allocation + CACHE_LINE) & ~(CACHE_LINE - 1))
        if zeroed:
            memset(storage.start, 0, nbytes)
    else:
        if zeroed:
            storage.owner = cnp.PyArray_ZEROS(1, <cnp.npy_intp*>&nbytes, cnp.NPY_UINT8, 0)
        else:
            storage.owner = cnp.PyArray_EMPTY(1, <cnp.npy_intp*>&nbytes, cnp.NPY_UINT8, 0)
        storage.start = cnp.PyArray_BYTES(storage.owner)
    return storage

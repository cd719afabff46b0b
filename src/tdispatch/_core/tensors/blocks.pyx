# cython: embedsignature=True, embedsignature.format=clinic
"""Large blocks of memory, kept for reuse: faulting in fresh pages takes longer than adding.

A block is a vector of bytes that NumPy allocated, with its policy on huge pages. tracemalloc is
shown only those in use. Nothing here runs Python code, so the GIL is all the lock that it needs.
"""

from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport uintptr_t
from libc.string cimport memmove

from numpy.lib import tracemalloc_domain

from tdispatch._core.base.capi cimport steal

cdef extern from "Python.h":
    int PyTraceMalloc_Track(unsigned int domain, uintptr_t address, size_t size)
    int PyTraceMalloc_Untrack(unsigned int domain, uintptr_t address)

cnp.import_array()

cdef enum:
    MOST_BLOCKS = 60

cdef Py_ssize_t MOST_BYTES = 512 << 20
cdef unsigned int DOMAIN = tracemalloc_domain
cdef PyObject* kept[MOST_BLOCKS]  # from the oldest
cdef int count = 0
cdef Py_ssize_t kept_bytes = 0


cdef inline Py_ssize_t size_of(PyObject* block) noexcept:
    return cnp.PyArray_DIM(<cnp.ndarray>block, 0)


cdef PyObject* remove(int position) noexcept:
    """The caller gets the reference."""
    global count, kept_bytes
    cdef PyObject* block = kept[position]
    count, kept_bytes = count - 1, kept_bytes - size_of(block)
    memmove(kept + position, kept + position + 1, (count - position) * sizeof(block))
    return block


cdef cnp.ndarray take_block(Py_ssize_t nbytes):
    """Of at least so many bytes, and at most a quarter more. The latest may still be cached."""
    cdef cnp.ndarray block
    cdef int position
    for position in range(count - 1, -1, -1):
        if 0 <= size_of(kept[position]) - nbytes <= nbytes // 4:
            block = <cnp.ndarray>steal(remove(position))
            PyTraceMalloc_Track(DOMAIN, <uintptr_t>cnp.PyArray_DATA(block), nbytes)
            return block
    return new_block(nbytes, False)


cdef cnp.ndarray new_block(Py_ssize_t nbytes, bint zeroed):
    while True:
        try:
            if zeroed:
                return cnp.PyArray_ZEROS(1, <cnp.npy_intp*>&nbytes, cnp.NPY_UINT8, 0)
            return cnp.PyArray_EMPTY(1, <cnp.npy_intp*>&nbytes, cnp.NPY_UINT8, 0)
        except MemoryError:
            if not free_blocks():
                raise


cdef void give_block(cnp.ndarray block) noexcept:
    """One from `take_block` that nothing else uses. The oldest make room."""
    global count, kept_bytes
    cdef Py_ssize_t nbytes = size_of(<PyObject*>block)
    if nbytes > MOST_BYTES:
        return
    while count == MOST_BLOCKS or kept_bytes + nbytes > MOST_BYTES:
        Py_XDECREF(remove(0))
    PyTraceMalloc_Untrack(DOMAIN, <uintptr_t>cnp.PyArray_DATA(block))
    Py_INCREF(block)
    kept[count] = <PyObject*>block
    count, kept_bytes = count + 1, kept_bytes + nbytes


cdef Py_ssize_t free_blocks() noexcept:
    """Returns their bytes."""
    cdef Py_ssize_t freed = kept_bytes
    while count:
        Py_XDECREF(remove(count - 1))
    return freed


def empty_cache():
    """Free the memory of large tensors that is kept for reuse, and return how many bytes it was.

    That is at most 512 MiB. Tensors in use are not affected.
    """
    return free_blocks()


empty_cache.__module__ = "tdispatch"

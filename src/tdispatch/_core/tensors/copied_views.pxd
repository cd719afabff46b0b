cimport cython

from tdispatch._core.tensors.storage cimport Storage


@cython.final
cdef class CopiedViews:
    cdef dict frozen  # the `edits` that each storage had then
    cdef set selections, unassigned  # storages, by `born`

    cdef int freeze(self, Storage storage) except -1
    cdef int note_write(self, Storage storage) except -1
    cdef str lost_write(self)
    cdef int thaw(self) except -1

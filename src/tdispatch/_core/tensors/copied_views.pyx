"""Under `vmap`, what a loop has as a view may have to be a copy. A write would reach only one.

Such a copy and its base are frozen while the level runs. A batched write to either is refused at
once. One in which nothing is batched passes `vmap` by, and is found as the level ends.

`x[i]` for a batched `i` is not frozen, since `x[i] += 1` writes to it. It is a *selection*, which
must be assigned back once it has been written.
"""

cimport cython

COPIED_VIEW = (
    "a view, or its base, from a Function or an operator. That view is a copy here, and the write "
    "would reach only one of the two. Write to a .copy(). Or, if the examples' views are one view "
    "of the batch, return that from a rule: see register_vmap"
)
SELECTION = (
    "x[i] with a batched i. That is a copy here, and a view for an int, so x would miss the write. "
    "Write to x itself, as in `x[i, j] = 0` or `x[i] += 1`, or to x[i].copy()"
)


@cython.final
cdef class CopiedViews:
    """Those of one level."""

    def __cinit__(self):
        self.frozen, self.selections, self.unassigned = {}, set(), set()

    cdef int freeze(self, Storage storage) except -1:
        if storage not in self.frozen:
            self.frozen[storage] = storage.edits
            storage.freezes += 1
        return 0

    cdef int note_write(self, Storage storage) except -1:
        if self.selections and storage.born in self.selections:
            self.unassigned.add(storage.born)
        return 0

    cdef str lost_write(self):
        """What has been written that should not have been, or None."""
        cdef Storage storage
        for storage, edits in self.frozen.items():
            if storage.edits != edits:
                return COPIED_VIEW
        return SELECTION if self.unassigned else None

    cdef int thaw(self) except -1:
        cdef Storage storage
        for storage in self.frozen:
            storage.freezes -= 1
        self.frozen.clear()
        self.unassigned.clear()
        return 0

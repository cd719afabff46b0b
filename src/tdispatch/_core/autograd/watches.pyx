"""Declared writes, for code outside a call: making way for one, and noticing one."""

cimport cython

from tdispatch._core.autograd.copy_on_write cimport copy_all_out, copy_out, may_spare_some


@cython.final
@cython.freelist(8)
cdef class Watch:
    """Called, it gives None until a declared write may touch its tensor, and then the old value."""

    cdef Tensor old_value(self):
        if self.tensor is None or self.saved.storage is self.storage:
            return None
        is_edited = self.storage.edits != self.edits or self.tensor.storage is not self.storage
        return self.saved.tensor if is_edited else None

    def __call__(self):
        return self.old_value()


cpdef Watch watch(Tensor tensor):
    cdef Watch made = Watch.__new__(Watch)
    if tensor is None:
        raise TypeError("expected a Tensor, got None")
    made.saved = Saved.__new__(Saved)
    made.tensor, made.storage, made.edits = tensor, tensor.storage, tensor.storage.edits
    made.saved.hold(tensor)
    return made


cpdef expect_write(Tensor tensor):
    """Do what comes before a declared write."""
    if tensor is None:
        raise TypeError("expected a Tensor, got None")
    tensor.storage.edits += 1
    copy_saved_out(tensor)


def copy_saved_out(Tensor tensor not None):
    """Copy the saved values that are in this tensor's elements."""
    if may_spare_some(tensor):
        copy_out(tensor, tensor)
    else:
        copy_all_out(tensor.storage)

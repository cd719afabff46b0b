"""Values saved for backward. Each is copied only if its elements are about to be written."""

cimport cython
from cpython.weakref cimport PyWeakref_NewRef

from contextvars import ContextVar

from tdispatch._core.autograd.graph cimport SEVERAL, Output, new_output
from tdispatch._core.autograd.shared_copies cimport snapshot
from tdispatch._core.base.capi cimport unlikely
from tdispatch._core.base.dtypes cimport is_inexact
from tdispatch._core.base.keys cimport GRAD_KEYS
from tdispatch._core.tensors.tensor cimport alias, is_batched, is_stale, track

recomputers = ContextVar("tdispatch.recomputer", default=None)  # the innermost
recomputing = 0  # in all threads: without any, nobody need look at the variable


cdef class Recomputer:
    """What can make a saved value again, so that it need not be kept. `tapes` implements it."""

    cdef int note(self, Saved saved, Tensor tensor) except -1:
        raise NotImplementedError

    cdef Tensor value(self, Py_ssize_t place):
        raise NotImplementedError


@cython.final
@cython.no_gc_clear  # it must be able to unlink itself; its node breaks any cycle
@cython.freelist(2048)
cdef class Saved:
    cdef int hold(self, Tensor tensor) except -1:
        unlink(self)
        self.storage, self.settled = tensor.storage, False
        self.next = self.storage.saved
        if self.next != NULL:
            (<Saved>self.next).previous = <void*>self
        self.storage.saved = <void*>self
        self.tensor = tensor
        return 0

    cdef void leave_to(self, Recomputer recomputer, Py_ssize_t place) noexcept:
        unlink(self)
        self.recomputer, self.place = recomputer, place
        self.storage = self.tensor = self.snapshot = None

    cdef int mark_result(self, Py_ssize_t index) except -1:
        """A result refers to the node that saved it, so only its elements are kept: no cycle."""
        self.result, self.edge = index, None
        if type(self.tensor.node) is Output:
            self.edge = PyWeakref_NewRef(self.tensor.node, None)
        self.tensor = alias(self.tensor)
        return 0

    cdef Tensor restore(self, Node owner, bint with_history):
        """The value as it was saved. `with_history`, gradients flow through it as they did then."""
        cdef Tensor tensor = self.tensor
        if tensor is None:
            tensor = self.recomputer.value(self.place)
            with_history |= self.result == NOT_A_RESULT  # as the argument that was saved had
        if not with_history:
            return tensor
        edge = self.edge
        if self.result != NOT_A_RESULT and is_inexact(tensor.code):
            # The result's own node if that lives, since hooks and `grad` may be waiting there.
            edge = owner if owner.kind != SEVERAL else None if edge is None else edge()
            if edge is None:
                edge = new_output(owner, self.result)
                (<Node>edge).describe(tensor)
        if tensor.node is edge and not is_stale(tensor):
            return tensor
        tensor = alias(tensor)
        if edge is not None:
            track(tensor)
            tensor.node = edge
            tensor.keys |= GRAD_KEYS
        return tensor

    def __dealloc__(self):
        unlink(self)
        self.storage = None  # before the tensor, which can then be reused with its storage


cdef inline void unlink(Saved saved) noexcept:
    if saved.next != NULL:
        (<Saved>saved.next).previous = saved.previous
    if saved.previous != NULL:
        (<Saved>saved.previous).next = saved.next
    elif saved.storage is not None:
        saved.storage.saved = saved.next
    saved.previous = saved.next = NULL


cdef Saved save(Tensor tensor, object edge):
    # A write through the caller's own array can't be seen. Operands that came as plain arrays, and
    # indices and masks on shared memory, are what scripts reuse: those are copied now.
    cdef bint is_shared_index = not is_inexact(tensor.code) and tensor.storage.owner is not None
    cdef Saved saved = held(tensor, edge, tensor.storage.borrowed or is_shared_index)
    if unlikely(recomputing != 0) and recomputers.get() is not None:
        (<Recomputer?>recomputers.get()).note(saved, tensor)
    return saved


cdef Saved save_as_is(Tensor tensor, object edge, bint copies):
    return held(tensor, edge, copies)


cdef inline Saved held(Tensor tensor, object edge, bint copies):
    cdef Saved saved = Saved.__new__(Saved)
    if is_batched(tensor):
        raise tensor.storage.level.error(
            "a Function or a derivative saves a batched tensor that it was not given. Pass that "
            "tensor as an argument of the call"
        )
    if copies:
        tensor, saved.snapshot = snapshot(tensor)
    saved.edge, saved.result = edge, NOT_A_RESULT
    saved.hold(tensor)
    return saved

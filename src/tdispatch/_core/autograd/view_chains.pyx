"""The calls that lead from a tensor to a view of it, kept few however many were made.

A view holds its base, so `x = x[1:]` in a loop would hold every x before it. Now and then, the
steps through bases that nobody else can reach are replaced by a few that select the same elements.
"""

cimport cython
from cpython.object cimport PyObject
from libc.limits cimport USHRT_MAX

from tdispatch._core.base import upcalls
from tdispatch.errors import MissingKernelError

from tdispatch._core.base.capi cimport items_of, refcount
from tdispatch._core.base.context cimport DEFAULTS, enter, leave
from tdispatch._core.calls.bind cimport flatten
from tdispatch._core.calls.dispatch cimport Operator
from tdispatch._core.tensors.replayed_views cimport read_through


@cython.final
cdef class Step:
    """The call that made a view. Given another base, it makes the same view of that."""

    cdef Tensor take(self, object base):
        if self.op is None:
            raise TypeError("this step belongs to no view")
        arguments = [base if item is self.op else item for item in self.arguments]
        cdef Operator op = <Operator>self.op
        if op.name.startswith("core::"):  # without `copy=False`, which another base may not allow
            return flatten(op(*arguments[:op.positional]), [])[self.index]
        return flatten(op.call_boxed(arguments), [])[self.index]

    def __call__(self, base):
        return self.take(base)


cdef Step step_of(Tensor view):
    cdef Step step = Step.__new__(Step)
    cdef tuple origin = view.view
    base, step.op, step.index = origin[:3]
    step.arguments = tuple([step.op if item is base else item for item in origin[3:]])
    step.shape = view.shape
    return step


cdef list steps_between(Tensor ancestor, Tensor view):
    cdef list path = []
    while view is not ancestor and view.view is not None:
        path.append(step_of(view))
        view = <Tensor>view.view[0]
    path.reverse()
    return path


cpdef list path_of(Tensor view):
    """The steps from the tensor that is no view, down to this one."""
    return steps_between(None, view)


cpdef Tensor follow(Tensor base, list path):
    """The view at the end of some steps, unrecorded and unseen by modes."""
    token = enter(DEFAULTS.with_grad(False))
    try:
        for step in path:
            base = step(base)
    finally:
        leave(token)
    return base


cdef inline bint holds_base_alone(Tensor view) noexcept:
    """An origin names its base twice: first, and among the arguments."""
    return refcount(items_of(<PyObject*>view.view)[0]) == 2


cdef int prune(Tensor view) except -1:
    """Leave out every run of bases that only the view beneath holds. No program can tell."""
    cdef list held = [], runs = []
    cdef Tensor tensor = view
    cdef Py_ssize_t run = 0
    cdef bint alone = False
    while tensor.view is not None:
        if alone:
            run += 1
        else:
            held.append(tensor)
            runs.append(run)
            run = 0
        alone = holds_base_alone(tensor)
        tensor = <Tensor>tensor.view[0]
    held.append(tensor)
    runs.append(run)
    for lower, upper, run in zip(held, held[1:], runs[1:]):
        if run > 1:
            shorten(<Tensor>lower, <Tensor>upper)
    # What is left is walked again only after as many new steps, so each step costs the same.
    held = [view]
    while (<Tensor>held[-1]).view is not None:
        held.append((<Tensor>held[-1]).view[0])
    for tensor in held:
        tensor.until_pruned = min(PRUNE_AFTER + len(held), USHRT_MAX)
    return 0


cdef int shorten(Tensor view, Tensor ancestor) except -1:
    """Have a view hang from this ancestor by fewer steps, if there are any. Its node stays."""
    cdef list path = steps_between(ancestor, view)
    cdef list shorter = upcalls.shortened(ancestor, path)
    cdef Tensor twin
    if len(shorter) >= len(path):
        return 0
    try:
        twin = follow(ancestor, shorter)
    except MissingKernelError:  # this backend has no such steps
        return 0
    if twin.view is not None and twin.storage is view.storage and twin.shape == view.shape:
        read_through(view, twin, ancestor)
        view.view = twin.view
    return 0

"""The node of a base after a write through a view: those elements are new, the rest as before."""

cimport cython

from functools import partial

from tdispatch._core.base import upcalls
from tdispatch.errors import AutogradError

from tdispatch._core.autograd.gc_hiding cimport is_plain
from tdispatch._core.autograd.gradient_fitting cimport laid_out, private_copy, without_base
from tdispatch._core.autograd.graph cimport Edited, Pass, inherit_acyclic
from tdispatch._core.autograd.view_chains cimport Step, step_of


cdef Node write_back(Tensor view, object before, Node after, object base_before):
    """`before` and `after` are the view's nodes on either side of the write."""
    cdef Tensor base = <Tensor>view.view[0]
    cdef WriteBack node = WriteBack.__new__(WriteBack)
    node.edges, node.label, node.step = (base_before, after), after.label, step_of(view)
    node.covers_base = view.size == base.size and view.code == base.code
    node.of_root = base.view is None
    if before is not None and base_before is not None and (<Node>before).selects():
        node.saved = (before,)
    if all([is_plain(item) for item in node.step.arguments if item is not node.step.op]):
        inherit_acyclic(node, node.edges + (node.saved or ()))
    return node


@cython.final
cdef class WriteBack(Node):
    """`saved` holds the view's node from before the write, if that only `selects`."""

    cdef Step step
    cdef bint covers_base
    cdef bint of_root

    cdef bint passes_on(self) noexcept:
        return self.saved is not None

    cdef int backward(self, object grad, Pass run) except -1:
        cdef Tensor part
        before, after = self.edges
        if self.can_stay_in_place(run):
            if self.of_root:
                grad = laid_out(self, <Tensor>grad)
            part = self.step.take(grad)
            if part.storage is (<Tensor>grad).storage:
                return self.backward_in_place(<Tensor>grad, part, run)
        if run.wants(after):
            # No two references to `grad`'s memory go on, so the engine may edit each in place.
            part = self.step.take(grad)
            if not self.covers_base:
                part = upcalls.cast(part, part.dtype)
            run.send(self, after, without_base(part))
        return self.send_the_rest(<Tensor>grad, run) if run.wants(before) else 0

    cdef int send_the_rest(self, Tensor grad, Pass run) except -1:
        if self.covers_base:
            return 0
        return run.send(self, self.edges[0], Edited(grad, partial(edit_part, self.step, clear)))

    cdef bint can_stay_in_place(self, Pass run) except -1:
        cdef Node after = <Node>self.edges[1]
        return (
            self.saved is not None and after.passes_on()
            and run.wants(self.edges[0]) and run.wants(after)
            and not (run.has_reached(after) or run.watches(after) or run.watches(self.saved[0]))
        )

    cdef int backward_in_place(self, Tensor grad, Tensor part, Pass run) except -1:
        """Run the write's own node now, so that one row of a large view costs one row.

        Otherwise the view's part of `grad` would be copied out, edited, and added in again.
        """
        cdef Node after = <Node>self.edges[1]
        cdef Diverted diverted = Diverted.__new__(Diverted)
        diverted.run, diverted.part, diverted.edge = run, part, self.saved[0]
        diverted.create_graph, diverted.retain_graph = run.create_graph, run.retain_graph
        after.backward(part, diverted)
        if not run.retain_graph:
            after.release()
        if diverted.edge is not None:
            return self.send_the_rest(grad, run)
        if diverted.edit is None:
            return run.send(self, self.edges[0], grad)
        edit = partial(edit_part, self.step, diverted.edit)
        return run.send(self, self.edges[0], Edited(grad, edit))


@cython.final
cdef class Diverted(Pass):
    """The running pass, but for `part` on its way to `edge`, which stays where it is."""

    cdef Pass run
    cdef Tensor part
    cdef object edge  # None once `part` has come
    cdef object edit  # with which it came, if any

    cdef bint wants(self, object edge) except -1:
        return self.run.wants(edge)

    cdef bint watches(self, Node node) except -1:
        return self.run.watches(node)

    cdef bint has_reached(self, Node node) except -1:
        return self.run.has_reached(node)

    cdef int send(self, Node source, object edge, object grad) except -1:
        if edge is self.edge and grad is self.part:
            self.edge = None
        elif edge is self.edge and type(grad) is Edited and (<Edited>grad).grad is self.part:
            self.edge, self.edit = None, (<Edited>grad).edit
        elif type(grad) is Tensor and (<Tensor>grad).storage is self.part.storage:
            self.run.send(source, edge, private_copy(<Tensor>grad))  # or all would be copied
        else:
            self.run.send(source, edge, grad)
        return 0


def edit_part(Step step not None, edit, Tensor grad not None):
    cdef Tensor part = step.take(grad)
    if part.storage is not grad.storage:
        raise AutogradError(
            f"can't differentiate a write through {step.op.name}, which copies the gradient where "
            "it made a view of the value. Assign to the base instead"
        )
    edit(part)


def clear(part):
    part[...] = 0

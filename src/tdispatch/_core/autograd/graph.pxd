cimport cython
from libc.stdint cimport uint64_t

from tdispatch._core.base.keys cimport Keys
from tdispatch._core.tensors.tensor cimport INLINE_DIMS, Tensor

cdef enum Kind:
    ONE  # takes the gradient of one tensor
    SEVERAL  # takes a list of gradients, each from an Output
    BUNDLE  # stands for a list argument: takes a sequence, and hands one to each edge

cdef enum:
    # What a node's backward may do beyond computing with its gradient, a bit each.
    INSPECTS = 1  # refuse some gradients by their values
    RUNS_USERS = 2  # run a user's code on Tensors, which may not be linear
    IS_OPAQUE = 4  # run a user's code that may leave the Tensors, or count its calls

cdef class Node


cdef class Pass:
    cdef bint create_graph
    cdef bint retain_graph

    cdef bint wants(self, object edge) except -1
    cdef bint watches(self, Node node) except -1
    cdef bint has_reached(self, Node node) except -1
    cdef int send(self, Node source, object edge, object grad) except -1
    cdef int send_output(self, Node node, Py_ssize_t index, Tensor grad) except -1


cdef class Node:
    cdef uint64_t order  # greater than that of every node that its edges lead to
    cdef tuple edges  # for each input a Node, or None if it requires no grad
    cdef str label
    cdef Kind kind
    cdef dict hooks
    cdef Node retained  # the Leaf that keeps this node's gradient, after `retain_grad`
    cdef void* slot  # where a running backward pass is summing this node's gradient
    # The tensor that a ONE node stands for.
    cdef Keys device
    cdef int code
    cdef int ndim
    cdef uint64_t axes_order  # 0 for C order; else four bits for each axis, the outermost lowest
    cdef Py_ssize_t dims[INLINE_DIMS]
    # Its shape if that has more axes. For SEVERAL: each result's (shape, dtype, device), or None.
    cdef tuple details
    # What a formula's node has saved.
    cdef tuple saved
    cdef object result
    # For `gc_hiding`. The links are to the other hidden nodes, and are borrowed.
    cdef uint64_t acyclic_in
    cdef bint hidden
    cdef void* previous
    cdef void* next

    cdef int backward(self, object grad, Pass run) except -1
    cdef int release(self) except -1
    cdef bint passes_on(self) noexcept
    cdef bint selects(self) noexcept
    cdef int habits(self) noexcept
    cdef Tensor part_of(self, Tensor total)
    cdef tuple shape(self)
    cdef bint fits(self, Tensor grad) except -1
    cdef int describe(self, Tensor tensor) except -1


@cython.final
cdef class Leaf(Node):
    cdef Tensor grad
    cdef bint active
    cdef tuple levels  # those that batch its tensor, if any: the leading axes of `grad`
    cdef bint may_cycle  # it has had a hook, or a gradient with a history


@cython.final
cdef class Output(Node):
    cdef Py_ssize_t index
    cdef object __weakref__


@cython.final
cdef class Addend:
    cdef object add_to
    cdef tuple indices


@cython.final
cdef class Edited:
    cdef Tensor grad
    cdef object edit


cdef uint64_t epoch

cdef uint64_t next_order() noexcept
cdef void inherit_acyclic(Node node, tuple edges) noexcept
cdef void begin_epoch() noexcept
cdef Node new_output(Node node, Py_ssize_t index)
cdef Node new_bundle(tuple edges)
cdef int set_history(Tensor tensor, Node node) except -1

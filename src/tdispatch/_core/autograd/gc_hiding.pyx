"""Keeps the garbage collector from walking graphs that can't be part of a cycle.

It would walk a growing graph again and again, which takes longer than the calls themselves. Edges
lead only to older nodes, so a cycle needs a way forward: a hook, a `.grad` with a history, a
user's object on a node, or a formula's closure once its library has let go of it.

A node is acyclic in the epoch in which it was made, if all its edges were. Whatever opens a way
forward from nodes that already exist calls `expect_cycles`, which begins a new epoch.
"""

from cpython.object cimport PyObject

from tdispatch._core.autograd.graph cimport begin_epoch, epoch
from tdispatch._core.autograd.saved cimport Saved
from tdispatch._core.base.capi cimport PyObject_GC_IsTracked, PyObject_GC_Track, PyObject_GC_UnTrack
from tdispatch._core.base.keys cimport Device

cdef extern from "Python.h":
    bint PyObject_IS_GC(object)

cdef void* newest = NULL


cdef void forget(PyObject* node) noexcept:
    """Called first when a node of a class that may be hidden is freed."""
    global newest
    cdef void* previous = (<Node>node).previous
    cdef void* following = (<Node>node).next
    if not (<Node>node).hidden:
        return
    (<Node>node).hidden = False
    if following != NULL:
        (<Node>following).previous = previous
    if previous != NULL:
        (<Node>previous).next = following
    else:
        newest = following


cdef inline void set_tracked(PyObject* value, bint tracked) noexcept:
    if not tracked:
        PyObject_GC_UnTrack(value)
    elif not PyObject_GC_IsTracked(<object>value):
        PyObject_GC_Track(value)


cdef inline void set_all_tracked(Node node, bint tracked) noexcept:
    """The node, and the objects that are its alone."""
    set_tracked(<PyObject*>node, tracked)
    set_tracked(<PyObject*>node.edges, tracked)
    if type(node.result) is Saved:
        set_tracked(<PyObject*>node.result, tracked)
    if node.saved is not None:
        set_tracked(<PyObject*>node.saved, tracked)
        for value in node.saved:
            if type(value) is Saved:
                set_tracked(<PyObject*>value, tracked)


cdef void hide(Node node) noexcept:
    """Called once a node is complete. It has at least one edge, and any `saved` is not empty."""
    global newest
    if node.acyclic_in != epoch or node.hidden:
        return
    set_all_tracked(node, False)
    node.hidden, node.previous, node.next = True, NULL, newest
    if newest != NULL:
        (<Node>newest).previous = <void*>node
    newest = <void*>node


cdef bint is_plain(object value) noexcept:
    """Whether an argument that is no tensor can lead to none. Deeper tuples are not looked into."""
    if type(value) is not tuple:
        return is_plain_item(value)
    for item in <tuple>value:
        if not is_plain_item(item):
            return False
    return True


cdef inline bint is_plain_item(object value) noexcept:
    return not PyObject_IS_GC(value) or type(value) is slice or type(value) is Device


cpdef void expect_cycles() noexcept:
    """Show every hidden node to the collector. Each is shown once, so this is cheap to repeat."""
    global newest
    begin_epoch()
    while newest != NULL:
        set_all_tracked(<Node>newest, True)
        (<Node>newest).hidden = False
        newest = (<Node>newest).next

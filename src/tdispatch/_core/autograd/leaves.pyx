"""A tensor's own part in autograd: `requires_grad`, `grad`, `grad_fn` and hooks."""

import os
import sys
from _thread import RLock

from tdispatch._core.base import upcalls
from tdispatch._core.base.messages import describe
from tdispatch.errors import AutogradError, MissingKernelError

from tdispatch._core.autograd.batched_writes cimport give_own_examples
from tdispatch._core.autograd.gc_hiding cimport expect_cycles
from tdispatch._core.autograd.gradient_fitting cimport private_copy
from tdispatch._core.autograd.graph cimport Leaf, Node, Output, set_history
from tdispatch._core.autograd.view_chains cimport root_of
from tdispatch._core.autograd.view_history cimport node_of
from tdispatch._core.base.dtypes cimport is_inexact
from tdispatch._core.base.keys cimport BACKEND, GRAD_KEYS, may_cross
from tdispatch._core.tensors.batched cimport (
    Level,
    absorbed,
    levels_of,
    live_level,
    spread,
    values_of,
)
from tdispatch._core.tensors.tensor cimport Tensor, alias, is_batched, track
from tdispatch._core.tensors.tensor cimport requires_grad as is_recorded
from tdispatch._core.tensors.wrapping cimport from_any_array, scalar_tensor

cdef object accumulating = RLock(), is_finalizing = sys.is_finalizing


def renew_lock():
    """In a child, the thread that held it is gone. It changed every `.grad`, or none."""
    global accumulating
    accumulating = RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=renew_lock)


cdef Leaf leaf_of(Tensor tensor):
    cdef Leaf leaf
    if is_batched(tensor):
        leaf = leaf_of(values_of(tensor))
        leaf.levels = levels_of(tensor)
        return leaf
    if tensor.leaf is None:
        track(tensor)
        tensor.leaf = Leaf.__new__(Leaf)
    return <Leaf>tensor.leaf


cdef Tensor storable(Leaf leaf, Tensor grad):
    """A gradient as a Leaf holds it."""
    if not is_batched(grad) and not leaf.levels:
        return grad
    grad = private_copy(absorbed(grad, leaf.levels or ()))
    check_room(leaf, levels_of(grad))
    return grad


def check_room(Leaf leaf not None, levels):
    """Refuse a gradient with these levels beyond its tensor's, unless that was made in them."""
    cdef Level level
    for level in levels:
        if leaf.order <= level.first_node:
            raise level.error(
                "each example has its own gradient, which follows from {mapped}, and the .grad of "
                "a tensor from outside the function has room for one. Return the gradient from "
                "tdispatch.grad, or call backward on the mapped result"
            )


cdef int keep_grad(Leaf leaf, Tensor grad) except -1:
    if grad is not None:
        leaf_of(grad)  # by which a recorded write to it is known to matter to `gc_hiding`
        if is_recorded(grad):
            leaf.may_cycle = True
            expect_cycles()
    leaf.grad = grad
    return 0


def get_requires_grad(Tensor tensor not None):
    """Whether calls on this tensor are recorded for backward."""
    return is_recorded(tensor)


def requires_grad_(Tensor tensor not None, requires_grad=True):
    """Say whether this leaf requires grad, and return it."""
    cdef Leaf leaf
    if type(requires_grad) is not bool:
        raise TypeError(f"requires_grad must be True or False, got {describe(requires_grad)}")
    if requires_grad == (node_of(tensor) is not None):
        return tensor
    if is_batched(tensor):
        return batched_requires_grad_(tensor, requires_grad)
    if not requires_grad:
        if type(tensor.node) is not Leaf:
            raise AutogradError(
                f"this tensor is the result of {tensor.node.name()}, not a leaf, so it can't stop "
                "requiring grad. Use .detach()"
            )
        (<Leaf>tensor.node).active = False
        tensor.node = None
        tensor.keys &= ~GRAD_KEYS
    elif not is_inexact(tensor.code):
        raise AutogradError(
            f"only floating and complex tensors can require grad, and this one is {tensor.dtype}. "
            "Convert it with .astype(...)"
        )
    else:
        if tensor.view is not None and tensor.storage.leaf_views is None:
            tensor.storage.leaf_views = upcalls.new_leaf_views()
        if tensor.storage.leaf_views is not None:
            tensor.storage.leaf_views.add(root_of(tensor), tensor)
        leaf = leaf_of(tensor)
        leaf.active = True
        tensor.view = None  # a view that becomes a leaf is its own base from now on
        set_history(tensor, leaf)
    tensor.storage.version += 1
    return tensor


cdef Tensor batched_requires_grad_(Tensor tensor, bint requires_grad):
    if tensor.storage.is_lent:  # or it would be the lender's values that become a leaf
        give_own_examples(tensor, live_level(tensor), "requires_grad_")
    requires_grad_(<Tensor>tensor.wrapped, requires_grad)
    leaf_of(tensor)
    tensor.view = None
    return tensor


def get_grad(Tensor tensor not None):
    """The sum of the gradients that backward has brought, or None. It owns its memory."""
    if is_batched(tensor):
        grad = get_grad(values_of(tensor))
        return None if grad is None else spread(<Tensor>grad, levels_of(tensor))
    return None if tensor.leaf is None else (<Leaf>tensor.leaf).grad


def set_grad(Tensor tensor not None, value):
    """`.grad` becomes a copy of `value`, unless it is that already, as after `x.grad *= 2`."""
    cdef Tensor grad = <Tensor>value if type(value) is Tensor else from_any_array(value)
    if value is not None:
        if grad is None:
            raise TypeError(f".grad must be a Tensor or None, got {describe(value)}")
        if grad.code != tensor.code:
            raise TypeError(f".grad must have its tensor's dtype {tensor.dtype}, got {grad.dtype}")
        if grad.shape != tensor.shape or not may_cross(grad.keys, tensor.keys):
            raise ValueError(
                f".grad must have its tensor's shape {tensor.shape} on {tensor.device}, "
                f"got {grad.shape} on {grad.device}"
            )
        if grad is not leaf_of(tensor).grad:
            grad = storable(leaf_of(tensor), private_copy(grad))
    keep_grad(leaf_of(tensor), grad)


def get_grad_fn(Tensor tensor not None):
    """The recorded call that made this tensor; None for a leaf."""
    node = node_of(tensor)
    if type(node) is Output:
        return (<Node>node).edges[0]
    return None if type(node) is Leaf else node


def detach(Tensor tensor not None):
    """A tensor on the same memory that has no history and no base."""
    return alias(tensor)


cdef Node required_node(Tensor tensor, str action):
    node = node_of(tensor)
    if node is None:
        raise AutogradError(f"can't {action} a tensor that does not require grad")
    return <Node>node


def retain_grad(Tensor tensor not None):
    """Have backward fill `.grad` on this tensor although it is not a leaf."""
    cdef Node node = required_node(tensor, "retain the gradient of")
    if type(node) is not Leaf:
        node.retained = leaf_of(tensor)
        (<Leaf>node.retained).active = True


def hooks_of(Tensor tensor not None):
    """The dict whose values are called, in order, on this tensor's gradient."""
    cdef Node node = required_node(tensor, "register a hook on")
    if node.hooks is None:
        node.hooks = {}
        if type(node) is Leaf:
            (<Leaf>node).may_cycle = True
        expect_cycles()
    return node.hooks


def set_guard(Tensor tensor not None, hook):
    """The hook of a built-in's formula. It passes on all examples' gradients, or refuses."""
    hooks_of(tensor)[None] = hook


def grad_holder(Tensor tensor not None):
    """The Leaf that `accumulate` fills for this tensor."""
    leaf_of(tensor).active = True
    return leaf_of(tensor)


def accumulate(dict grads not None):
    """Add to each Leaf's gradient: to all of them, or on an error to none."""
    cdef Leaf leaf
    # At exit a daemon thread may have been stopped with the lock held, and no other thread runs.
    with RLock() if is_finalizing() else accumulating:
        totals = [
            (leaf, added(leaf, storable(leaf, <Tensor?>grad)))
            for leaf, grad in grads.items() if leaf is not None and leaf.active
        ]
        for leaf, total in totals:
            keep_grad(leaf, total)


cdef Tensor added(Leaf leaf, Tensor grad):
    return grad if leaf.grad is None else <Tensor?>(leaf.grad + grad)


def unit_gradient(Tensor tensor not None):
    """A 0-d one with this tensor's dtype and device."""
    cdef Tensor one = scalar_tensor(1.0, tensor.code, tensor.keys)
    if one.keys & BACKEND:
        return one
    try:  # the backend takes no data from the host
        return upcalls.ones((), tensor.dtype, device=tensor.device)
    except MissingKernelError:
        return one  # which goes with any device


def depends_on_others(list outputs not None, list inputs not None):
    """Whether a gradient from `outputs` would reach any leaf that is not among `inputs`."""
    cdef Tensor tensor
    cdef set seen = {node_of(tensor) for tensor in inputs if tensor is not None}
    cdef list stack = [node_of(tensor) for tensor in outputs if tensor is not None]
    if any([type(node) is not Leaf for node in seen]):
        return True
    while stack:
        node = stack.pop()
        if node is not None and node not in seen:
            if type(node) is Leaf and (<Leaf>node).active:
                return True
            seen.add(node)
            stack.extend((<Node>node).edges or ())
    return False

"""What belongs to a thread or a task: included and excluded keys, grad mode, the mode stack.

All of it is one immutable State in one context variable, so a call reads it once.
"""

cimport cython

from contextvars import ContextVar

from tdispatch._core.base.capi cimport rename_type
from tdispatch._core.base.keys cimport AUTOGRAD, GRAD_KEYS, MODE, Keys, layer_bit


@cython.final
@cython.trashcan(True)  # scopes that were entered and never left make a chain of any length
cdef class State:
    def __cinit__(self):
        self.allowed, self.modes = ~<Keys>0, ()  # every call needs its backend's key

    cdef State changed(self, Keys included, Keys excluded, bint grad_enabled, tuple modes):
        cdef State state = State.__new__(State)
        state.included, state.excluded = included, excluded
        state.grad_enabled, state.modes = grad_enabled, modes
        state.added = included | (MODE if modes else 0) | (GRAD_KEYS if included & AUTOGRAD else 0)
        state.allowed = ~excluded
        if excluded & AUTOGRAD or not grad_enabled:
            state.allowed &= ~GRAD_KEYS
        return state

    cdef State beneath_autograd(self):
        if self.excluded & AUTOGRAD:
            return self
        if self.without_autograd is None:
            self.without_autograd = self.changed(
                self.included, self.excluded | AUTOGRAD, self.grad_enabled, self.modes
            )
        return self.without_autograd

    cdef State with_grad(self, bint enabled):
        """Recording switched off, or on even where Autograd was excluded."""
        if enabled:
            return self.changed(self.included, self.excluded & ~AUTOGRAD, True, self.modes)
        if self.without_grad is None:
            self.without_grad = self.changed(self.included, self.excluded, False, self.modes)
        return self.without_grad

    cdef State beneath_mode(self, Keys passed):
        """Without the innermost mode, and with the layers that a call has `passed` excluded."""
        cdef State state = self.without_mode
        if state is None or state.excluded != self.excluded | passed:
            state = self.without_mode = self.changed(
                self.included, self.excluded | passed, self.grad_enabled, self.modes[:-1]
            )
        return state


DEFAULTS = (<State>State.__new__(State)).changed(0, 0, True, ())
variable = ContextVar("tdispatch", default=DEFAULTS)


cpdef bint is_recording() except -1:
    """Whether a call on a tensor that requires grad would be recorded now."""
    return current().allowed & AUTOGRAD != 0


def is_grad_enabled():
    """Whether grad mode is on: True unless inside `no_grad`."""
    return current().grad_enabled


@cython.binding(False)
cdef class Scope:
    """A `with` block that changes the state.

    What to restore is kept in the state, so one scope can be open in several threads at once.
    """

    cdef State inside(self, State outside):
        """A new state, never a shared one."""
        raise NotImplementedError

    def __enter__(self):
        cdef State outside = current()
        cdef State state = self.inside(outside)
        state.scope, state.outer = self, outside
        enter(state)
        return self

    def __exit__(self, *_exception):
        cdef State state = current()
        # Generators can leave blocks out of order: leaving one leaves those opened within it.
        while state is not None and state.scope is not self:
            state = state.outer
        if state is not None:
            enter(state.outer)


cdef Keys bits_of(tuple names) except? 0:
    cdef Keys bits = 0
    for name in names:
        bits |= layer_bit(name)
    return bits


cdef class include_keys(Scope):
    """Within this block every call carries these layer keys, unless they are excluded."""

    cdef Keys bits

    def __init__(self, *keys):
        self.bits = bits_of(keys)

    cdef State inside(self, State outside):
        return outside.changed(
            outside.included | self.bits, outside.excluded, outside.grad_enabled, outside.modes
        )


@cython.final
cdef class exclude_keys(Scope):
    """Within this block no call carries these layer keys."""

    cdef Keys bits

    def __init__(self, *keys):
        self.bits = bits_of(keys)

    cdef State inside(self, State outside):
        return outside.changed(
            outside.included, outside.excluded | self.bits, outside.grad_enabled, outside.modes
        )


cdef class GradMode(Scope):
    """Grad mode on or off. With `force`, on even where Autograd is excluded."""

    cdef bint enabled
    cdef Keys forced

    def __init__(self, bint enabled, *, bint force=False):
        self.enabled = enabled
        self.forced = AUTOGRAD if force else 0

    cdef State inside(self, State outside):
        return outside.changed(
            outside.included, outside.excluded & ~self.forced, self.enabled, outside.modes
        )


@cython.final
@cython.binding(False)
cdef class Resumable:
    """A scope for the steps of a generator: what one step leaves open, the next finds."""

    cdef Scope scope
    cdef State suspended
    cdef State outside

    def __cinit__(self, Scope scope not None):
        self.scope = scope

    def __enter__(self):
        self.outside = current()
        enter(self.scope.inside(self.outside) if self.suspended is None else self.suspended)

    def __exit__(self, *_exception):
        cdef State state = current()
        self.suspended = None if state.scope is None else state
        if self.outside is not None:
            enter(self.outside)


rename_type(include_keys, "tdispatch.include_keys")
rename_type(exclude_keys, "tdispatch.exclude_keys")
is_grad_enabled.__module__ = "tdispatch"

"""How `jit` learns what a function does: the places that touch memory tell the thread's observer.

A mode would not do. Saved values and gradients are copied with no call, and `item` makes none.
"""

cimport cython

cdef extern from *:
    """
    #if defined(_MSC_VER)
    #define _Thread_local __declspec(thread)
    #endif
    static _Thread_local PyObject *td_observer;
    """
    PyObject* installed "td_observer"  # borrowed from the frame that installed it

observers = 0


cdef class StandIn:
    """What a traced function gets for a float. A subclass gives `_read()`, which is a guard."""


@cython.binding(False)
cdef class Observer:
    """The interface that `jit.tracer` fills in. Tensors are not known here, so are objects."""

    def references_to(self, tensor):
        """How many of those to its storage are the observer's own."""
        raise NotImplementedError

    cdef object run(self, object kernel, object op, uint64_t keys, PyObject** args, bint built_in):
        """Run a backend's kernel, in the dispatcher's place."""
        raise NotImplementedError

    cdef int pass_layer(self, object op, uint64_t keys, uint64_t layer, bint built_in) except -1:
        """A layer's kernel is about to run."""
        raise NotImplementedError

    cdef object call(self, object function, tuple args, bint is_users):
        """`function(*args)`, which gives tensors, as one step."""
        raise NotImplementedError

    cdef int note(self, Work* work, char** pointers) except -1:
        """This is about to run, on the call's arguments, on new tensors or on the C stack."""
        raise NotImplementedError

    cdef int touch(self, object tensor) except -1:
        """The next notes may point into this tensor too."""
        raise NotImplementedError

    cdef int allocated(self, object tensor, bint zeroed) except -1:
        raise NotImplementedError

    cdef int packed(self, object value, int code, void* item) except -1:
        """A number has been stored as an element."""
        raise NotImplementedError

    cdef int wrapped(self, object tensor) except -1:
        """A tensor has been made on an ndarray's memory."""
        raise NotImplementedError

    cdef int read(self, object tensor, bint exposes) except -1:
        """Values leave a tensor. If it `exposes` its memory, they may be read or written later."""
        raise NotImplementedError

    cdef int cannot_note(self) except -1:
        """The running kernel does something that no note describes."""
        raise NotImplementedError

    cdef int warned(self, int errors) except -1:
        """A loop has raised these floating-point errors."""
        raise NotImplementedError

    cdef int step_aside(self) except -1:
        """What follows comes before the running kernel, until `step_back` gets the result."""
        raise NotImplementedError

    cdef int step_back(self, int state) except -1:
        raise NotImplementedError

    cdef int began_backward(self, uint64_t oldest_root) except -1:
        raise NotImplementedError

    cdef object stamp(self, object tensor):
        """A key that is the same only while this tensor's memory has not been written."""
        raise NotImplementedError

    cdef object stand_in_for(self, object value):
        """The StandIn whose value this is, or else the value."""
        raise NotImplementedError


cdef Observer of_thread():
    return None if installed == NULL else <Observer>installed


cdef bint listener_is_here() noexcept:
    return installed != NULL and (<Observer>installed).listens


cdef void install(Observer observer) noexcept:
    global installed, observers
    installed, observers = <PyObject*>observer, observers + 1


cdef void uninstall() noexcept:
    global installed, observers
    installed, observers = NULL, observers - 1


@cython.binding(False)
def current_observer():
    """This thread's, or None unless it listens now."""
    return of_thread() if is_observed() else None


@cython.binding(False)
def unobserved(function, /, *args):
    """`function(*args)`, for what has no bearing on any result."""
    if not is_observed():
        return function(*args)
    cdef Observer observer = of_thread()
    observer.listens = False
    try:
        return function(*args)
    finally:
        observer.listens = True


@cython.binding(False)
def as_one_step(function, /, *args):
    """`function(*args)`, for one that reads tensors' values. Only its result is then guarded."""
    return of_thread().call(function, args, False) if is_observed() else function(*args)

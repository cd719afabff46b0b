# cython: boundscheck=False, wraparound=False
"""The call of a jitted function: find a program whose guards hold and replay it, or ask Python."""

cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_XDECREF

from tdispatch._core.base.capi cimport (
    PyVectorcall_NARGS,
    enable_vectorcall,
    size_of,
    vectorcallfunc,
)
from tdispatch._core.base.context cimport current
from tdispatch._core.base.keys cimport MODE, TAPED
from tdispatch._core.base.observers cimport observers, of_thread
from tdispatch._core.base.registry_changes cimport changes
from tdispatch._core.calls.bind cimport as_tuple
from tdispatch._core.jit.guards cimport Guard
from tdispatch._core.jit.layouts cimport (
    Words,
    add_input,
    add_overlaps,
    are_words,
    bytes_of,
    free_words,
    start_words,
)
from tdispatch._core.jit.programs cimport Program
from tdispatch._core.jit.replay cimport FAILED, replay
from tdispatch._core.jit.signatures cimport Description, describe
from tdispatch._core.tensors.batched cimport levels_running, running_levels
from tdispatch._core.tensors.tensor cimport Tensor


@cython.binding(False)
cdef class Signature:
    """The programs for calls that are alike. `tracing.cache` adds what it knows of them."""

    cdef bytes words
    cdef list others
    cdef public tuple programs

    def __cinit__(self, key, *_args):
        self.words, self.others = key
        self.programs = ()

    def has_key(self, key):
        return (self.words, self.others) == key


@cython.binding(False)
cdef class Replayer:
    """A subclass gives `_run(args, kwargs, signature, outcomes)` and `_just_run(args, kwargs)`.

    `signature` is one of `_signatures`, or else the key to make one with.
    """

    cdef vectorcallfunc entry_point
    cdef public tuple _signatures
    cdef public size_t _changes  # to the registry, when those were made
    cdef readonly size_t replays
    cdef object __weakref__
    cdef dict __dict__

    def __cinit__(self):
        self.entry_point, self._signatures = <vectorcallfunc>call_replayer, ()


cdef object call_replayer(Replayer self, PyObject** args, size_t flagged_count, PyObject* keywords):
    cdef Py_ssize_t count = PyVectorcall_NARGS(flagged_count)
    cdef Description description
    cdef Signature signature
    cdef list others, inputs = [], outcomes = []
    if (
        (observers and of_thread() is not None) or current().added & (MODE | TAPED)
        or (levels_running and running_levels())
    ):
        return self._just_run(as_tuple(args, count), named(args + count, keywords))
    start_words(&description.words)
    start_words(&description.numbers)
    description.containers = NULL
    try:
        others = describe(&description, args, count, keywords, inputs)
        for signature in self._signatures if self._changes == changes else ():
            if are_words(&description.words, signature.words) and others == signature.others:
                result = try_programs(signature, inputs, &description, outcomes)
                if result is not FAILED:
                    self.replays += 1
                    return result
                found = signature
                break
        else:
            found = bytes_of(&description.words), others
    finally:
        free_words(&description.words)
        free_words(&description.numbers)
        Py_XDECREF(description.containers)
    inputs = None
    return self._run(as_tuple(args, count), named(args + count, keywords), found, outcomes)


cdef dict named(PyObject** values, PyObject* keywords):
    if keywords == NULL:
        return {}
    return dict(zip(<tuple>keywords, as_tuple(values, size_of(keywords))))


cdef object try_programs(Signature signature, list inputs, Description* call, list outcomes):
    cdef Program program
    cdef Py_ssize_t given = len(inputs)
    cdef tuple programs = signature.programs
    for program in programs:
        if guards_hold(program, inputs):
            result = replay(program, inputs, call, outcomes)
            if result is not FAILED and program is not programs[0]:  # the latest comes first
                signature.programs = (program, *[p for p in signature.programs if p is not program])
            if result is not FAILED or outcomes:
                return result
        del inputs[given:]
    return FAILED


cdef bint guards_hold(Program program, list inputs) except -1:
    """Adds the captured tensors to the inputs."""
    cdef Words words
    start_words(&words)
    try:
        return add_captured(&words, program.guards, inputs) and are_words(&words, program.layouts)
    finally:
        free_words(&words)


cdef inline bint add_captured(Words* words, tuple guards, list inputs) except -1:
    for guard in guards:
        if not (<Guard>guard).holds(words, inputs):
            return False
    add_overlaps(words, inputs)
    return True


def gather_inputs(list tensors not None, tuple guards not None):
    """A call's inputs and their layouts, as a replay will have them; None if a guard fails."""
    cdef Words words
    cdef list inputs = []
    start_words(&words)
    try:
        for tensor in tensors:
            add_input(&words, inputs, <Tensor?>tensor)
        words.count = 0
        guards = tuple([<Guard?>guard for guard in guards])
        return (inputs, bytes_of(&words)) if add_captured(&words, guards, inputs) else None
    finally:
        free_words(&words)


def make_callable(cls):
    """A subclass that is made in Python does not inherit the quick way to be called."""
    cdef Replayer unset = None
    if not issubclass(cls, Replayer):
        raise TypeError("expected a subclass of Replayer")
    enable_vectorcall(cls, <char*>&unset.entry_point - <char*><PyObject*>unset)
    return cls

"""Whether two runs did the same, without keeping the first."""

from hashlib import sha256

from tdispatch._core.jit.layouts cimport Words, add_word, bytes_of, free_words, start_words
from tdispatch._core.jit.steps cimport CONSTANT, INPUT, Buffer, Call, Form, Step, Trace, buffer_of
from tdispatch._core.jit.templates cimport Template
from tdispatch._core.jit.values cimport frozen


cdef class Numbering:
    """Buffers by their first use, since a run may also allocate what has no bearing on it."""

    cdef object digest
    cdef list facts

    def __call__(self, Buffer buffer not None):
        return self.of(buffer)

    cdef Py_ssize_t of(self, Buffer buffer) except -1:
        if not buffer.number:
            self.facts.append(buffer.nbytes << 2 | buffer.origin)
            self.facts.append(buffer.slot if buffer.origin == INPUT else 0)
            buffer.number = len(self.facts)
            if buffer.origin == CONSTANT:
                self.digest.update(buffer.content)
        return buffer.number


def fingerprint(Trace trace not None):
    """Equal for traces that would give the same program. Ask once, and before any pass."""
    cdef Numbering numbering = Numbering()
    cdef list calls = []
    cdef Words words
    cdef Form form
    cdef Py_ssize_t forms = 0
    cdef int i
    digest = numbering.digest = sha256()
    numbering.facts = []
    start_words(&words)
    try:
        for step in trace.steps:
            if type(step) is Call:
                add_word(&words, 0)
                calls.append(key_of(<Call>step, numbering))
                continue
            form = (<Step>step).form
            if not form.number:
                form.number = forms = forms + 1
                digest.update(form.data)
            add_word(&words, form.number)
            for i in range(form.work.operands):
                add_word(&words, numbering.of(buffer_of(<Step>step, i)))
                add_word(&words, (<Step>step).offsets[i])
        result = (<Template>trace.result).key(numbering)
        for fact in numbering.facts:
            add_word(&words, fact)
        digest.update(bytes_of(&words))
    finally:
        free_words(&words)
    return digest.digest(), tuple(calls), result


cdef tuple key_of(Call call, Numbering numbering):
    state = call.state and (call.state.included, call.state.excluded, call.state.grad_enabled)
    return (
        call.op or frozen(call.function), call.keys, state, call.errstate,
        (<Template>call.arguments).key(numbering), (<Template>call.results).key(numbering),
    )

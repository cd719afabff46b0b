from libc.stdint cimport uint32_t, uint64_t

from tdispatch._core.base.observers cimport QUIET, Work
from tdispatch._core.jit.steps cimport Form

cdef extern from "executor.h" nogil:
    enum:
        TD_ONE, TD_LINES, TD_LINE_ONE, TD_ONE_LINE, TD_TABLE
        TD_CLEARING, TD_LOOP, TD_MOVE, TD_SHORT_SUMS, TD_COPY, TD_NEGATIVE
        TD_ADD, TD_SUBTRACT, TD_MULTIPLY, TD_DIVIDE, TD_SINGLE_PRECISION
        TD_DONE, TD_FLAGGED, TD_NAN
        TD_OFFSET_BITS

    ctypedef struct Instruction "td_Instruction":
        const Work* work
        uint32_t opcode
        uint32_t watched
        uint64_t places[4]
        const void* table
        Py_ssize_t count

    void run_nest "td_run_nest"(const Work*, char**)
    int execute "td_execute"(const Instruction* first, const Instruction* end, char** bases)
    int execute_one "td_execute_one"(const Instruction*, char** bases)

cdef enum:
    INVALID = 8  # in NumPy's bits


cdef inline int watched_in(Form form) noexcept:
    if form.work.kind == QUIET:
        return 0
    return INVALID if form.work.fails else form.errstate.watched

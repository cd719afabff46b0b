from libc.stdint cimport uint32_t, uint64_t

from tdispatch._core.base.observers cimport QUIET, Work
from tdispatch._core.jit.steps cimport Form

cdef extern from "executor.h" nogil:
    enum:
        TD_NUMPYS, TD_MOVE, TD_MOVE_ONE, TD_MOVE_NEST
        TD_ADD, TD_SUBTRACT, TD_MULTIPLY, TD_DIVIDE, TD_NEGATIVE, TD_NEST, TD_SINGLE_PRECISION
        TD_DONE, TD_FLAGGED, TD_TWO_NANS
        TD_OFFSET_BITS, TD_MOST_OWN_AXES

    ctypedef struct Instruction "td_Instruction":
        const Work* work
        uint32_t opcode
        uint32_t watched
        uint64_t places[4]

    void run_nest "td_run_nest"(const Work*, char**)
    int execute "td_execute"(const Instruction* first, const Instruction* end, char** bases)
    int execute_one "td_execute_one"(const Instruction*, char** bases)

cdef enum:
    INVALID = 8  # in NumPy's bits


cdef inline int watched_in(Form form) noexcept:
    if form.work.kind == QUIET:
        return 0
    return INVALID if form.work.fails else form.errstate.watched

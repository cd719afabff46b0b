# cython: boundscheck=False, wraparound=False
"""Running a program on new inputs: to its end, or else with nothing changed."""

from cpython.exc cimport PyErr_CheckSignals, PyErr_Clear, PyErr_Occurred
from cpython.list cimport PyList_SetItem
from cpython.ref cimport Py_INCREF
from libc.stdint cimport SIZE_MAX
from libc.string cimport memcpy

import numpy as np

from tdispatch._core.autograd.watches import expect_write

from tdispatch._core.base.capi cimport likely
from tdispatch._core.base.context cimport enter, leave
from tdispatch._core.base.dtypes cimport UINT8, report_fp_errors
from tdispatch._core.jit.executor cimport (
    TD_DONE,
    TD_NAN,
    Instruction,
    execute,
    execute_one,
    watched_in,
)
from tdispatch._core.jit.frames cimport Frame
from tdispatch._core.jit.fused_runs cimport Run
from tdispatch._core.jit.outcomes cimport Outcome, outcome_of, restore
from tdispatch._core.jit.programs cimport Stage
from tdispatch._core.jit.steps cimport CONSTANTS_SLOT, FIRST_INPUT, NUMBERS_SLOT, Call, Form
from tdispatch._core.jit.templates cimport Template
from tdispatch._core.tensors.copying cimport clone, copy_of_bytes
from tdispatch._core.tensors.tensor cimport Tensor, allocate, on_cpu
from tdispatch._core.threads.sweeps cimport MOST_LINKS

cdef enum:
    LARGEST_SPARE = 1 << 22  # bytes of an arena that is kept for the next call
    CAREFUL_CALLS = 32  # after one that needed it

FAILED = object()


cdef object replay(Program program, list inputs, Description* call, list outcomes):
    """The result, or FAILED. Then `outcomes` has those of the users' kernels that ran."""
    if likely(not program.careful_calls):
        result = attempt(program, inputs, call, outcomes, None)
        if result is not FAILED or not program.careful_calls:
            return result
        if outcomes:  # it can't start again, now or another time
            program.careful_calls = SIZE_MAX
            return FAILED
    program.careful_calls -= 1
    return attempt(program, inputs, call, outcomes, [])


cdef object attempt(Program program, list inputs, Description* call, list outcomes, list warnings):
    """With a list for `warnings` it is careful."""
    cdef Frame frame = program.spare
    cdef Py_ssize_t i
    cdef list saved = None
    if frame is None:  # at first, or while another thread or an outer call has it
        frame = Frame(program.slots, program.arena_bytes)
    program.spare = None
    frame.outcomes = outcomes
    frame.bases[CONSTANTS_SLOT], frame.containers = program.constants_start, call.containers
    frame.bases[NUMBERS_SLOT] = <char*>call.numbers.items
    for i in range(len(inputs)):
        hold(frame, FIRST_INPUT + i, inputs[i])
    for i in range(program.start_count):
        frame.bases[program.starts[i].slot] = program.starts[i].distance + (
            <Tensor>frame.held[program.starts[i].slot]
        ).data
    if program.written:
        saved = save_inputs(program, frame)
    try:
        if run_stages(program, frame, warnings):
            result = program.result.build(frame)
            saved = None
            program.replays += 1
            return result
        return FAILED
    finally:
        if saved is not None:
            restore_inputs(program, frame, saved)
        for i in range(FIRST_INPUT, program.slots):
            hold(frame, i, None)
        if frame.made:
            frame.made.clear()
        frame.outcomes = None
        if program.arena_bytes <= LARGEST_SPARE:
            program.spare = frame


cdef inline int hold(Frame frame, Py_ssize_t slot, object value) except -1:
    Py_INCREF(value)
    return PyList_SetItem(frame.held, slot, value)


cdef list save_inputs(Program program, Frame frame):
    cdef Py_ssize_t slot, low, high
    cdef list saved = []
    for slot in program.written:
        expect_write(frame.held[slot])
    for slot, low, high in program.writes:
        saved.append(copy_of_bytes(frame.bases[slot] + low, high - low))
    for slot in program.written:
        if not on_cpu(<Tensor>frame.held[slot]):
            saved.append((frame.held[slot], clone(<Tensor>frame.held[slot])))
    return saved


cdef int restore_inputs(Program program, Frame frame, list saved) except -1:
    cdef Py_ssize_t slot, low, high
    for (slot, low, high), old in zip(program.writes, saved):
        memcpy(frame.bases[slot] + low, (<Tensor>old).data, high - low)
    for tensor, copy in saved[len(program.writes):]:
        restore(tensor, copy)
    return 0


cdef bint run_stages(Program program, Frame frame, list warnings) except -1:
    cdef Stage stage
    cdef Py_ssize_t slot, nbytes
    cdef Tensor box
    for stage in program.stages:
        for slot, nbytes in stage.allocations:
            box = allocate(0, UINT8, 1, &nbytes)
            hold(frame, slot, box)
            frame.bases[slot] = box.data
        if warnings is not None:
            if not run_carefully(program, frame, stage, warnings):
                return False
        elif stage.end > stage.first and not run_quickly(program, frame, stage):
            return False
        if stage.run is not None and not run_large(program, frame, stage.run, warnings):
            return False
        if stage.call is not None and not make_call(stage.call, frame):
            return False
        for slot in stage.releases:
            frame.held[slot] = None
    return not warnings or give_warnings(warnings)


cdef inline bint run_quickly(Program program, Frame frame, Stage stage) except -1:
    cdef Instruction* first = program.instructions + stage.first
    cdef Instruction* end = program.instructions + stage.end
    cdef int status
    if stage.is_long:
        with nogil:
            status = execute(first, end, frame.bases)
    else:
        status = execute(first, end, frame.bases)
    if status == TD_NAN or (status != TD_DONE and program.warns):
        program.careful_calls = CAREFUL_CALLS
    return has_no_error() and status == TD_DONE and not (stage.is_long and PyErr_CheckSignals())


cdef inline bint has_no_error() noexcept:
    """A loop may set one. The real run will meet it again."""
    if likely(PyErr_Occurred() == NULL):
        return True
    PyErr_Clear()
    return False


cdef bint run_carefully(Program program, Frame frame, Stage stage, list warnings) except -1:
    """Step by step, to know which one warned. They warn at the end, once none can fail."""
    cdef Py_ssize_t i
    cdef int errors
    cdef Form form
    for i in range(stage.first, stage.end):
        form = <Form>program.forms[i]
        if form.cost > 1 << 13:
            with nogil:
                errors = execute_one(program.instructions + i, frame.bases)
        else:
            errors = execute_one(program.instructions + i, frame.bases)
        if not has_no_error() or (errors and not can_warn(program, form, errors, warnings)):
            return False
    return not PyErr_CheckSignals()


cdef bint run_large(Program program, Frame frame, Run run, list warnings) except -1:
    cdef int errors[MOST_LINKS]
    cdef Form form
    cdef int i
    if run.sweep_over(frame.bases, errors):
        for i, form in enumerate(run.forms):
            errors[i] &= watched_in(form)
            if errors[i] and warnings is None:
                program.careful_calls = CAREFUL_CALLS if program.warns else 0
                return False
            if errors[i] and not can_warn(program, form, errors[i], warnings):
                return False
    return not PyErr_CheckSignals()


cdef bint can_warn(Program program, Form form, int errors, list warnings) except -1:
    """If these errors mean no more than a warning, add it."""
    if form.work.fails or form.errstate.raises or form.errstate.calls_back or not program.warns:
        return False
    warnings.append((form, errors))
    return True


cdef bint give_warnings(list warnings) except -1:
    cdef Form form
    for form, errors in warnings:
        with np.errstate(**form.errstate.modes):
            try:
                report_fp_errors(form.work.name, errors)
            except Warning:  # a filter has made it an error, which the function might catch
                return False
    return True


cdef bint make_call(Call call, Frame frame) except -1:
    cdef Outcome outcome
    cdef tuple arguments = (<Template>call.arguments).build(frame)
    if frame.made:
        frame.made.clear()
    result = error = token = None
    if call.state is not None:
        token = enter(call.state)
    try:
        if call.errstate is None:
            result = call.run(arguments)
        else:
            with np.errstate(**call.errstate.modes):
                result = call.run(arguments)
    except Exception as raised:  # the function might catch it, so only a real run can raise it
        error = raised
    finally:
        if token is not None:
            leave(token)
    if call.is_users:
        outcome = outcome_of(call, arguments, result, error)
        frame.outcomes.append(outcome)
        if outcome.aliases != call.aliases:
            return False
    return error is None and (<Template>call.results).bind(frame, (result, call.written(arguments)))

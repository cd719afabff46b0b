"""Running a large step, or several together, on the pool. A plain call and a replay both do."""

from libc.stdlib cimport llabs

from tdispatch._core.base.observers cimport ELEMENTS, MOST_NOTED, WHOLE, is_observed, of_thread
from tdispatch._core.threads.pool cimport SHARED, get_num_threads, parts_for, share

cdef extern from "parts.h" nogil:
    ctypedef struct Job "td_Job":
        Py_ssize_t parts

    double td_cost_of(const Sweep*)
    void td_plan(Job*, const Sweep*, char** pointers, int* errors, Py_ssize_t wanted, int threads)
    void td_run_job(void* job, Py_ssize_t first, Py_ssize_t end) noexcept
    bint td_finish(Job*)
    void td_run_nest(const Work*, char**)

cdef struct Nest:
    Work* work
    char* pointers[MOST_NOTED]


cdef int run_work(Work* work, char** pointers) except -1:
    """Tell the observer of a work that has elements, and run it. Returns the errors it raised."""
    cdef double cost = <double>elements_of(work) * work.weight
    cdef Nest nest
    cdef Sweep sweep
    cdef Link link
    cdef int i, errors
    if is_observed():
        of_thread().note(work, pointers)
    nest.work = work
    for i in range(MOST_NOTED):
        nest.pointers[i] = pointers[i] if i < work.operands else NULL
    if as_sweep(work, &sweep, &link):
        return run_sweep(&sweep, nest.pointers, &errors)
    return share(run_nest, &nest, 1, cost)


cdef void run_nest(void* nest, Py_ssize_t _first, Py_ssize_t _end) noexcept nogil:
    td_run_nest((<Nest*>nest).work, (<Nest*>nest).pointers)


cdef int run_sweep(Sweep* sweep, char** pointers, int* errors) except -1:
    """Each link has four `pointers`, and gets its own `errors`. Returns those of all."""
    cdef Job job
    cdef double cost = td_cost_of(sweep)
    cdef Py_ssize_t wanted = parts_for(cost)
    cdef int i, raised = 0
    for i in range(sweep.count):
        errors[i] = 0
    td_plan(&job, sweep, pointers, errors, wanted, get_num_threads() if wanted > 1 else 1)
    share(td_run_job, &job, job.parts, cost)
    if not td_finish(&job):
        share(td_run_job, &job, job.parts, cost)
    for i in range(sweep.count):
        raised |= errors[i]
    return raised


cdef bint as_sweep(const Work* work, Sweep* sweep, Link* link) noexcept:
    """Make it a sweep of this one link. False if it is small, or must run as it is."""
    cdef Py_ssize_t elements = elements_of(work)
    if elements <= SMALL and <double>elements * work.weight < SHARED:
        return False
    return as_any_sweep(work, sweep, link)


cdef bint as_any_sweep(const Work* work, Sweep* sweep, Link* link) noexcept:
    """The same for a work of any size."""
    cdef int i, axis
    if work.splits == WHOLE or work.outer >= SWEEP_AXES:
        return False
    sweep.axes, sweep.count, sweep.width, sweep.links, link.work = work.outer + 1, 1, 0, link, work
    sweep.dims[0], sweep.row_axes = work.sizes[0], 0
    for i in range(work.operands):
        link.places[i], link.strides[0][i] = IN_MEMORY, work.steps[i]
        for axis in range(work.outer):
            sweep.dims[axis + 1] = work.axes[axis].count
            link.strides[axis + 1][i] = work.axes[axis].strides[i]
    run_on_all(link, sweep)
    return writes_apart(sweep, link)


cdef bint writes_apart(const Sweep* sweep, const Link* link) noexcept:
    """Whether no two elements that a link writes overlap."""
    cdef Py_ssize_t strides[SWEEP_AXES]
    cdef int i, axis
    if link.work.splits != ELEMENTS:  # the others write only new tensors
        return True
    for i in range(link.work.operands):
        for axis in range(sweep.axes):
            strides[axis] = link.strides[axis][i]
        if link.work.writes >> i & 1:
            if not lie_apart(sweep.axes, sweep.dims, strides, link.work.high[i]):
                return False
    return True


cdef bint lie_apart(
    int axes, const Py_ssize_t* dims, const Py_ssize_t* strides, Py_ssize_t itemsize
) noexcept:
    """Whether no two elements share memory, as they may after `as_strided`.

    It is enough that each axis steps over all that the shorter strides reach.
    """
    cdef Py_ssize_t reach
    cdef int axis, inner
    for axis in range(axes):
        reach = itemsize
        for inner in range(axes):
            if inner != axis and llabs(strides[inner]) <= llabs(strides[axis]):
                reach += llabs(strides[inner]) * (dims[inner] - 1)
        if dims[axis] > 1 and llabs(strides[axis]) < reach:
            return False
    return True

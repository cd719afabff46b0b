# cython: embedsignature=True, embedsignature.format=clinic
"""The one place that decides whether a loop keeps the GIL, and whether other threads help."""

from libc.limits cimport INT_MAX

from operator import index

from tdispatch._core.threads.default_count import default_count

cdef extern from "pool.h" nogil:
    int td_run_parts(Task task, void* job, Py_ssize_t first, Py_ssize_t end)
    int td_share(Task task, void* job, Py_ssize_t parts, int threads, bint is_long)
    void td_dismiss_and_hold()
    void td_release()
    int td_handle_forks()

cdef enum:
    PARTS_EACH = 64  # at most, for a thread. The last ones even out what the threads have done

cdef int threads = 0  # until first needed

if td_handle_forks():
    raise MemoryError


cpdef int get_num_threads() except -1:
    """How many threads work on a large call, the caller's among them.

    By default `TDISPATCH_NUM_THREADS`, else `OMP_NUM_THREADS`, else the cores that this process
    may use.
    """
    global threads
    if not threads:
        found = min(default_count(), INT_MAX)
        threads = threads or found
    return threads


def set_num_threads(n, /):
    """Have so many threads work on a large call, in the whole process. No value depends on it."""
    global threads
    if isinstance(n, bool) or not hasattr(n, "__index__"):
        raise TypeError(f"set_num_threads expects an int, got {type(n).__name__}")
    count = index(n)
    if count < 1:
        raise ValueError(f"set_num_threads needs at least 1 thread, the caller's own. Got {count}")
    cdef int before = threads
    threads = min(count, INT_MAX)
    if threads < before:
        with nogil:
            td_dismiss_and_hold()
            td_release()


cdef Py_ssize_t parts_for(double cost) except -1:
    """About how many parts a job should have."""
    if cost < SHARED or get_num_threads() == 1:
        return 1
    return <Py_ssize_t>min(cost / PART, <double>threads * PARTS_EACH)


cdef int share(Task task, void* job, Py_ssize_t parts, double cost) except -1:
    """Run all the parts of a job, in any order. Returns the floating-point errors of all."""
    cdef int errors, count = get_num_threads() if parts > 1 else 1
    if cost <= HOLDS_GIL:
        return td_run_parts(task, job, 0, parts)
    with nogil:
        errors = td_share(task, job, parts, count, cost >= SURELY_LONG)
    return errors


get_num_threads.__module__ = set_num_threads.__module__ = "tdispatch"

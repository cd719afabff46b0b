from tdispatch._core.base.observers cimport Work

cdef extern from "sweep.h":
    enum:
        SWEEP_AXES "TD_SWEEP_AXES"
        MOST_LINKS "TD_MOST_LINKS"
        MOST_TOTALS "TD_MOST_TOTALS"
        WIDEST "TD_WIDEST"
        LONGEST_ROW "TD_LONGEST_ROW"
        IN_MEMORY "TD_IN_MEMORY"

    ctypedef struct Link "td_Link":
        const Work* work
        Py_ssize_t first[SWEEP_AXES]
        Py_ssize_t end[SWEEP_AXES]
        Py_ssize_t strides[SWEEP_AXES][4]
        int places[4]

    ctypedef struct Sweep "td_Sweep":
        int axes, count, width, row_axes
        Py_ssize_t dims[SWEEP_AXES]
        Link* links

cdef enum:
    # Above this many elements fixed costs no longer show, but copies of whole operands do. So a
    # walk then goes block by block: as a sweep, or else by NumPy's own iterator.
    SMALL = 1 << 14

cdef int run_work(Work* work, char** pointers) except -1
cdef int run_sweep(Sweep* sweep, char** pointers, int* errors) except -1
cdef bint as_sweep(const Work* work, Sweep* sweep, Link* link) noexcept
cdef bint as_any_sweep(const Work* work, Sweep* sweep, Link* link) noexcept
cdef bint writes_apart(const Sweep* sweep, const Link* link) noexcept
cdef bint lie_apart(
    int axes, const Py_ssize_t* dims, const Py_ssize_t* strides, Py_ssize_t itemsize
) noexcept


cdef inline Py_ssize_t elements_of(const Work* work) noexcept:
    cdef Py_ssize_t count = work.sizes[0]
    cdef int axis
    for axis in range(work.outer):
        count *= work.axes[axis].count
    return count


cdef inline void run_on_all(Link* link, const Sweep* sweep) noexcept:
    cdef int axis
    for axis in range(sweep.axes):
        link.first[axis], link.end[axis] = 0, sweep.dims[axis]

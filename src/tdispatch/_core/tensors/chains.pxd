from tdispatch._core.base.observers cimport Work
from tdispatch._core.tensors.strided cimport Walk

cdef enum:
    CHAIN = 6  # loops at most

cdef struct Chain:
    # An operand is a number: one of the walk's, or below 0 one that exists a block at a time.
    int count, passed
    Work works[CHAIN]
    int operands[CHAIN][4]
    Py_ssize_t itemsizes[CHAIN]  # of those that are passed on

cdef int run_on_walk(Work* work, Walk* walk) except -1
cdef int run_chain(Chain* chain, Walk* walk) except -1


cdef inline void start_chain(Chain* chain) noexcept:
    chain.count = chain.passed = 0


cdef inline int passed_on(Chain* chain, Py_ssize_t itemsize) noexcept:
    """A new operand for one loop to write and later ones to read."""
    chain.itemsizes[chain.passed] = itemsize
    chain.passed += 1
    return -chain.passed


cdef inline Work* add_loop(Chain* chain, int a, int b, int c, int d) noexcept:
    """The work for the caller to start, which has as many of these operands as it needs."""
    cdef int* operands = chain.operands[chain.count]
    operands[0], operands[1], operands[2], operands[3] = a, b, c, d
    chain.count += 1
    return &chain.works[chain.count - 1]

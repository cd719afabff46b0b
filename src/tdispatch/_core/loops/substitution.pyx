"""An inner loop that solves triangular systems, which NumPy lacks.

SciPy has one, but in a BLAS of its own, whose idle threads spin on the cores that NumPy's BLAS
needs for the next product. So this one halves the triangle until it is small, and leaves the
rectangles in between, which are nearly all of the work, to the loop of `np.matmul`. That is
substitution with its sums in another order: nothing is inverted, and it is as backward stable.
"""

cimport numpy as cnp
from libc.stdlib cimport free, malloc

import numpy as np

from tdispatch._core.base.capi cimport fp_clear, fp_errors, fp_raise_invalid
from tdispatch._core.base.dtypes cimport COMPLEX128, COMPLEX64, DTYPES, FLOAT32, FLOAT64
from tdispatch._core.loops.gufuncs cimport Loops
from tdispatch._core.tensors.strided cimport InnerLoop

cdef extern from "substitution.h":
    enum:
        MOST_ROWS "TD_MOST_ROWS"
        STRIP "TD_STRIP"

    ctypedef struct Triangle "td_Triangle":
        Py_ssize_t down, across, columns
        bint lower, unit_diagonal

    ctypedef struct Arithmetic "td_Arithmetic":
        Py_ssize_t itemsize, strip
        bint is_singular(Triangle*, char*, Py_ssize_t) noexcept nogil
        void load(char*, char*, Py_ssize_t, Py_ssize_t, Py_ssize_t, Py_ssize_t) noexcept nogil
        void subtract(char*, char*, Py_ssize_t) noexcept nogil
        void solve_leaf(Triangle*, char*, char*, Py_ssize_t) noexcept nogil

    const Arithmetic td_in_float32, td_in_float64, td_in_complex64, td_in_complex128

cdef enum:
    INVALID = 8  # the floating-point flag
    LEAF = 8  # rows of a triangle that is not halved, if it has few columns to solve for

cdef struct Method:
    # How to compute in one dtype.
    const Arithmetic* own
    InnerLoop matmul
    void* matmul_data

cdef struct System:
    Triangle triangle
    Method* method
    Py_ssize_t leaf
    Py_ssize_t line  # the bytes of a row of unknowns
    char* product  # room for the larger half of those rows

cdef Loops MATMUL = Loops(np.matmul, "(n?,k),(k,m?)->(n?,m?)")
cdef Method methods[DTYPES]
methods[FLOAT32].own, methods[FLOAT64].own = &td_in_float32, &td_in_float64
methods[COMPLEX64].own, methods[COMPLEX128].own = &td_in_complex64, &td_in_complex128


cdef inline Py_ssize_t larger_half(Py_ssize_t rows) noexcept nogil:
    """It ends at a multiple of LEAF, where the blocks of a BLAS do."""
    return (rows + 2 * LEAF - 1) // (2 * LEAF) * LEAF


cdef void eliminate(
    System* system, char* a, char* known, Py_ssize_t count, char* x, Py_ssize_t rows
) noexcept nogil:
    """`x -= a @ known`, where a is `rows` by `count`."""
    cdef Triangle* triangle = &system.triangle
    cdef Method* method = system.method
    cdef Py_ssize_t line = system.line, item = method.own.itemsize
    cdef char* data[3]
    cdef cnp.npy_intp sizes[4]
    cdef cnp.npy_intp steps[9]
    data[:] = [a, known, system.product]
    sizes[:] = [1, rows, count, triangle.columns]
    steps[:] = [0, 0, 0, triangle.down, triangle.across, line, item, line, item]
    method.matmul(data, sizes, steps, method.matmul_data)
    method.own.subtract(x, system.product, rows * triangle.columns)


cdef void solve_in_place(System* system, char* a, char* x, Py_ssize_t rows) noexcept nogil:
    cdef Triangle* triangle = &system.triangle
    if rows <= system.leaf:
        system.method.own.solve_leaf(triangle, a, x, rows)
        return
    cdef Py_ssize_t top = larger_half(rows), bottom = rows - top
    cdef char* corner = a + top * (triangle.down + triangle.across)
    cdef char* rest = x + top * system.line
    if triangle.lower:
        solve_in_place(system, a, x, top)
        eliminate(system, a + top * triangle.down, x, top, rest, bottom)
        solve_in_place(system, corner, rest, bottom)
    else:
        solve_in_place(system, corner, rest, bottom)
        eliminate(system, a + top * triangle.across, rest, bottom, x, top)
        solve_in_place(system, a, x, top)


cdef void solve_each(
    char** data, cnp.npy_intp* sizes, cnp.npy_intp* steps, void* method
) noexcept nogil:
    cdef const Arithmetic* own = (<Method*>method).own
    cdef Py_ssize_t item, rows = sizes[1], columns = sizes[2]
    cdef System system
    cdef Triangle* triangle = &system.triangle
    cdef bint failed = fp_errors() & INVALID  # on an earlier line of the stack
    cdef char* a
    cdef char* x
    triangle.down, triangle.across, triangle.columns = steps[3], steps[4], columns
    triangle.lower, triangle.unit_diagonal = sizes[3], sizes[4]
    system.method, system.line = <Method*>method, columns * own.itemsize
    # On whole strips a large leaf beats small products, each of which waits for the BLAS's threads.
    system.leaf = MOST_ROWS if own.strip == STRIP and columns >= STRIP else LEAF
    system.product = <char*>malloc(larger_half(rows) * system.line) if rows > system.leaf else NULL
    for item in range(sizes[0]):
        a, x = data[0] + item * steps[0], data[2] + item * steps[2]
        own.load(x, data[1] + item * steps[1], rows, columns, steps[5], steps[6])
        if own.is_singular(triangle, a, rows) or (rows > system.leaf and system.product == NULL):
            failed = True
        else:
            solve_in_place(&system, a, x, rows)
    free(system.product)
    fp_clear()
    if failed:
        fp_raise_invalid()


cdef Loop substitution_loop(int code):
    """A loop for (m,m),(m,n)->(m,n), or None if NumPy shows no loop of `matmul`.

    Its sizes are m, n, and then the options `lower` and `unit_diagonal`. Each result is in C order,
    and has elements. Like NumPy's loops for LAPACK, it raises the flag "invalid" if it fails, and
    no other.
    """
    cdef Loop matmul = MATMUL.for_code(code), loop = Loop.__new__(Loop)
    if matmul is None:
        return None
    methods[code].matmul, methods[code].matmul_data = matmul.function, matmul.data
    loop.function, loop.data = solve_each, &methods[code]
    return loop

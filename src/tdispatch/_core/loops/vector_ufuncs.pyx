# distutils: depends = src/tdispatch/_core/loops/vector_blocks.h
"""Ufuncs that compute what one of NumPy's does, by the vector functions of glibc's libmvec."""

cimport numpy as cnp
from cpython.mem cimport PyMem_RawCalloc

from tdispatch._core.loops.traits import vouch_for

from tdispatch._core.base.dtypes cimport FLOAT32, FLOAT64
from tdispatch._core.loops.inner_loops cimport Loop, find_loop
from tdispatch._core.loops.powers cimport shorten_powers

cdef extern from "vector_loops.h":
    enum:
        TD_ONE_INPUT
        TD_LOGISTIC
        TD_TWO_INPUTS
        TD_POWER
        TD_SIMPLE_POWER

    ctypedef void* UfuncLoop "td_UfuncLoop"

    ctypedef struct VectorFunction "td_VectorFunction":
        void* vector
        UfuncLoop numpy_loop
        void* numpy_data
        int recipe
        int itemsize
        int vector_bytes
        double low
        double high
        double tiny

    void* find_vector_function "td_find_vector_function"(const char* symbol, int vector_bytes)
    UfuncLoop vector_loop "td_vector_loop"

cnp.import_array()
cnp.import_umath()

cdef dict RECIPES = {
    "one input": (TD_ONE_INPUT, 1),
    "logistic": (TD_LOGISTIC, 1),
    "two inputs": (TD_TWO_INPUTS, 2),
    "power": (TD_POWER, 2),
    "simple power": (TD_SIMPLE_POWER, 2),
}

cdef struct Tables:
    # What a ufunc points to: for float32 and float64, in the plain one's order.
    VectorFunction functions[2]
    cnp.PyUFuncGenericFunction loops[2]
    void* data[2]
    char types[6]


def vector_ufunc(
    cnp.ufunc plain not None, str function not None, str recipe, tuple ranges, int vector_bytes
):
    """A ufunc of `plain`'s name for float32 and float64, or None if this machine has no such code.

    `recipe` says how it follows from libmvec's `function`. `ranges` has the bounds `(low, high,
    tiny)` of each dtype's ordinary operands. All others are left to `plain`'s loops.
    """
    cdef Tables found
    cdef int i, operands = plain.nargs
    number, inputs = RECIPES[recipe]
    if (plain.nin, plain.nout, plain.signature) != (inputs, 1, None):
        raise TypeError(f"{plain} does not fit the recipe {recipe!r}")
    forms = [(4, ranges[0]), (8, ranges[1])]
    if (<object>plain).types[0][0] == "d":  # other dtypes take the first loop that can hold them
        forms.reverse()
    for i, (itemsize, bounds) in enumerate(forms):
        found.functions[i].recipe = number
        if not fill_in(&found.functions[i], plain, function, itemsize, vector_bytes, bounds):
            return None
    # Never freed, since programs hold their loops' data.
    cdef Tables* tables = <Tables*>PyMem_RawCalloc(1, sizeof(Tables))
    if tables == NULL:
        raise MemoryError
    for i in range(2):
        tables.functions[i] = found.functions[i]
        tables.loops[i] = <cnp.PyUFuncGenericFunction>vector_loop
        tables.data[i] = &tables.functions[i]
    for i in range(2 * operands):
        itemsize = found.functions[i // operands].itemsize
        tables.types[i] = cnp.NPY_FLOAT if itemsize == 4 else cnp.NPY_DOUBLE
    ufunc = cnp.PyUFunc_FromFuncAndData(
        tables.loops, tables.data, tables.types, 2, plain.nin, 1, cnp.PyUFunc_None,
        <char*>plain.name, "Within 4 ULP, by vector code.", 0,
    )
    vouch_for(ufunc)
    return ufunc


cdef bint fill_in(
    VectorFunction* target, cnp.ufunc plain, str function, int itemsize, int vector_bytes, bounds
) except -1:
    cdef Loop loop = find_loop(plain, [FLOAT32 if itemsize == 4 else FLOAT64] * plain.nargs)
    if function == "pow":
        shorten_powers(loop)
    # As the x86-64 vector ABI spells it: the instruction set, no mask, the lanes, a "v" an input.
    prefix = f"_ZGV{'e' if vector_bytes == 64 else 'd'}N{vector_bytes // itemsize}{'v' * plain.nin}"
    symbol = f"{prefix}_{function}{'f' if itemsize == 4 else ''}".encode()
    target.vector = find_vector_function(symbol, vector_bytes)
    target.numpy_loop, target.numpy_data = <UfuncLoop>loop.function, loop.data
    target.itemsize, target.vector_bytes = itemsize, vector_bytes
    target.low, target.high, target.tiny = bounds
    return target.vector != NULL and loop.function != NULL

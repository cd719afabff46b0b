"""A large reduction on the pool, wherever NumPy's order of terms does not depend on its buffer."""

from tdispatch._core.base.dtypes cimport BOOL, cast_function, is_inexact, itemsizes
from tdispatch._core.base.observers cimport IN_ORDER, Work
from tdispatch._core.loops.inner_loops cimport finish_loop, start_loop
from tdispatch._core.tensors.chains cimport Chain, add_loop, passed_on, run_chain, start_chain
from tdispatch._core.tensors.copying cimport copy_into, fill
from tdispatch._core.tensors.noting cimport start_cast
from tdispatch._core.tensors.strided cimport (
    Walk,
    add_tensor,
    allocate_along,
    merge_axes,
    sort_axes,
    start_walk,
)
from tdispatch._core.tensors.tensor cimport finish_layout, new_view
from tdispatch._core.threads.sweeps cimport SWEEP_AXES

cdef enum:
    TOTALS, TERMS  # in the walk


cdef Tensor reduce_large(Loop loop, char* identity, Tensor x, Shape* kept, Keys keys):
    """Of a CPU tensor, to the shape `kept`. None if NumPy must be asked. `identity` may be NULL."""
    cdef Walk walk
    cdef int axis, code = loop.codes[0], reduced = 0, outermost = 0
    if x.size == size_of(kept) or (x.code != code and cast_function(x.code, code) == NULL):
        return None
    start_walk(&walk, x.ndim, x.dims)
    add_tensor(&walk, x)
    sort_axes(&walk)
    cdef Tensor out = allocate_along(&walk, keys, code, kept.ndim, kept.dims)
    walk.operands = 0
    add_tensor(&walk, out)
    add_tensor(&walk, x)
    merge_axes(&walk)
    for axis in range(walk.ndim):
        if not walk.strides[axis][TOTALS]:
            reduced, outermost = reduced + 1, axis
    if walk.ndim > SWEEP_AXES or (is_inexact(code) and is_buffered(&walk, x.code != code)):
        return None
    if identity != NULL:
        fill(out, identity)
    elif reduced == 1:  # a total starts as its first term
        copy_into(out, first_terms(x, kept))
        walk.data[TERMS] += walk.strides[outermost][TERMS]
        walk.dims[outermost] -= 1
    elif is_inexact(code):
        return None
    else:
        copy_into(out, first_terms(x, kept))
    finish_loop("reduce", run_with_cast(loop, &walk, x.code))
    return out


cdef inline Py_ssize_t size_of(Shape* shape) noexcept:
    cdef Py_ssize_t size = 1
    cdef int axis
    for axis in range(shape.ndim):
        size *= shape.dims[axis]
    return size


cdef inline bint is_buffered(Walk* walk, bint casts) noexcept:
    """Whether NumPy would give its loop other runs of terms than the walk's lines."""
    if walk.strides[0][TOTALS]:
        return False
    return (walk.ndim > 1 and not walk.strides[1][TOTALS]) or (casts and walk.dims[0] > BUFFER)


cdef int run_with_cast(Loop loop, Walk* walk, int code) except -1:
    """`code` is the dtype that the terms have."""
    cdef Chain chain
    cdef Work* work
    cdef int terms = TERMS
    start_chain(&chain)
    if code != loop.codes[0]:
        terms = passed_on(&chain, itemsizes[loop.codes[0]])
        work = add_loop(&chain, TERMS, terms, 0, 0)
        start_cast(work, code, loop.codes[0], 0)
        work.name = "reduce"  # so that a replay warns as this call does
    work = add_loop(&chain, TOTALS, terms, TOTALS, 0)
    start_loop(work, loop, "reduce", 2, 3)
    if code == loop.codes[0] == BOOL and walk.ndim == 1:  # the loop stops once it knows
        work.splits = IN_ORDER
    return run_chain(&chain, walk)


cdef Tensor first_terms(Tensor x, Shape* kept):
    cdef Tensor first = new_view(x, x.ndim)
    cdef int axis
    for axis in range(x.ndim):
        first.dims[axis], first.strides[axis] = kept.dims[axis], x.strides[axis]
    finish_layout(first)
    return first

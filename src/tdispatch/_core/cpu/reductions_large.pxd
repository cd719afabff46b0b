from tdispatch._core.base.keys cimport Keys
from tdispatch._core.loops.inner_loops cimport Loop
from tdispatch._core.tensors.tensor cimport Shape, Tensor

cdef enum:
    BUFFER = 8192  # elements. NumPy sums a longer run piece by piece, if it must copy or cast it

cdef Tensor reduce_large(Loop loop, char* identity, Tensor x, Shape* kept, Keys keys)
cdef Tensor first_terms(Tensor x, Shape* kept)

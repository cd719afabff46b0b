from cpython.object cimport PyObject

from tdispatch._core.base.keys cimport Keys
from tdispatch._core.loops.inner_loops cimport Loop
from tdispatch._core.loops.ufuncs cimport UfuncKernel
from tdispatch._core.tensors.tensor cimport Shape

cdef list sweep_operands(
    UfuncKernel self, Keys keys, PyObject** args, Loop loop, Shape* shape, list outs
)

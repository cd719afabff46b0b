"""A CPU kernel with NumPy behind it: for the calls that it has no loop for, or for all."""

cimport cython
from cpython.object cimport PyObject

from tdispatch._core.kernels.python_kernel import PythonKernel

from tdispatch._core.base.keys cimport Keys, on_meta
from tdispatch._core.calls.dispatch cimport Operator


@cython.final
@cython.binding(False)
cdef class FastPath(Kernel):
    """Compiled code for an operator's common calls. It needs something to leave the others to."""

    def or_else(self, function):
        """The whole kernel. `function` takes ndarrays, as NumPy's do, or is a kernel itself."""
        if self.attempt == NULL:
            raise TypeError("a FastPath is made by a compiled module")
        cdef FastPath kernel = fast_path(self.attempt, self.is_noted)
        kernel.function = <KernelFunction>run_fast_path
        is_kernel = isinstance(function, Kernel)
        kernel.general = function if is_kernel else PythonKernel(function, arrays=True)
        return kernel


cdef object run_fast_path(FastPath self, Operator op, Keys keys, PyObject** args):
    result = self.attempt(self, op, keys, args)
    return self.general.function(self.general, op, keys, args) if result is None else result


@cython.final
cdef class Explained(Kernel):
    """Runs a kernel that checks its own arguments, and only if it refuses them the shape rule.

    So a good call pays for no second check, and a bad one gets the error of every other backend.
    """

    cdef Kernel kernel
    cdef Kernel rule

    def __cinit__(self, Kernel kernel not None, Kernel rule not None):
        self.function = <KernelFunction>run_explained
        self.kernel, self.rule = kernel, rule


cdef object run_explained(Explained self, Operator op, Keys keys, PyObject** args):
    try:
        return self.kernel.function(self.kernel, op, keys, args)
    except (TypeError, ValueError, IndexError) as error:
        refusal = error
    self.rule.function(self.rule, op, on_meta(keys), args)
    raise refusal

"""Kernels whose common calls are compiled, and whose rare calls and errors are left to Python."""

cimport cython

from tdispatch._core.python_kernel import Explained, PythonKernel

from tdispatch._core.dispatch cimport KernelFunction
from tdispatch._core.keys cimport CPU_ID, device_id


@cython.final
cdef class Shortcut:
    """The compiled part. It trusts the schema that `operators` registers it under."""

    def before(self, *, rule, cpu):
        """The CPU and Meta kernel that tries this first. `rule` and `cpu` are a primitive's."""
        return WithShortcut(self, rule, cpu)


@cython.final
cdef class WithShortcut(Kernel):
    cdef Attempt attempt
    cdef Kernel on_meta
    cdef Kernel on_cpu

    def __cinit__(self, Shortcut first not None, rule, cpu):
        if first.attempt == NULL:
            raise TypeError("a Shortcut is made by a compiled module")
        self.function = <KernelFunction>run_with_shortcut
        self.attempt, self.on_meta = first.attempt, PythonKernel(rule)
        self.on_cpu = Explained(PythonKernel(cpu, arrays=True), self.on_meta)


cdef object run_with_shortcut(WithShortcut self, Operator op, Keys keys, PyObject** args):
    result = self.attempt(op, keys, args)
    if result is not None:
        return result
    cdef Kernel general = self.on_cpu if device_id(keys) == CPU_ID else self.on_meta
    return general.function(general, op, keys, args)

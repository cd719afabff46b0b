"""What stands around a library's kernel: its other forms, its fallback, and its device's guard."""

cimport cython
from cpython.object cimport PyObject

from tdispatch.errors import MissingDtypeError, MissingKernelError, MissingLoopError

from tdispatch._core.adapter.portable_kernel cimport LibraryKernel
from tdispatch._core.base.keys cimport Keys
from tdispatch._core.calls.bind cimport as_tuple, flatten, pack_results
from tdispatch._core.calls.dispatch cimport Kernel, KernelFunction, Operator
from tdispatch._core.calls.result_specs cimport check_out
from tdispatch._core.kernels.structured cimport deliver
from tdispatch._core.tensors.tensor cimport Tensor


@cython.final
cdef class ViaFunctional(Kernel):
    """An `out=` or in-place form, from a kernel of the functional form."""

    cdef Operator functional
    cdef Kernel kernel
    cdef bint casts

    def __cinit__(self, Operator functional not None, Kernel kernel not None, bint casts):
        self.function = <KernelFunction>run_via_functional
        self.functional, self.kernel, self.casts = functional, kernel, casts


cdef object run_via_functional(ViaFunctional self, Operator op, Keys keys, PyObject** args):
    cdef Tensor result
    cdef int i, first = self.functional.count if op.count > self.functional.count else 0
    cdef list results = flatten(self.kernel.function(self.kernel, self.functional, keys, args), [])
    cdef list targets = [<Tensor?>args[first + i] for i in range(len(results))]
    for i, result in enumerate(results):
        check_out(op, first + i, targets[i], result.code, result.ndim, result.dims, self.casts)
    for target, result in zip(targets, results):
        deliver(<Tensor>target, result)
    return pack_results(op, targets)


@cython.final
cdef class OrElse(Kernel):
    """A kernel that may find its library wanting. Then `fallback` runs, if there is one."""

    cdef LibraryKernel kernel
    cdef Kernel fallback

    def __cinit__(self, LibraryKernel kernel not None, Kernel fallback):
        self.function = <KernelFunction>run_or_else
        self.kernel, self.fallback = kernel, fallback


cdef object run_or_else(OrElse self, Operator op, Keys keys, PyObject** args):
    try:
        return self.kernel.function(self.kernel, op, keys, args)
    except NotImplementedError as error:
        if self.fallback is None:
            refuse(self.kernel.backend, op, as_tuple(args, op.count), error)
    except MissingDtypeError as error:
        raise MissingDtypeError(f"{op.name}: {error}") from None
    return self.fallback.function(self.fallback, op, keys, args)


cdef int refuse(object backend, Operator op, tuple arguments, object error) except -1:
    """A NotImplementedError is a refusal by its class, be it ours or the library's."""
    reason, cause = str(error), error.__cause__
    if not isinstance(error, MissingKernelError):
        names = dict.fromkeys([str(x.dtype) for x in flatten(arguments, [])])
        reason, cause = f"the library of the backend {backend.name} can't do this", error
        reason += f" in {' and '.join(names)}" if names else ""
    if cause is not None and str(cause):
        reason += f". It says: {str(cause).rstrip('.')}"
    raise (MissingLoopError if isinstance(error, MissingLoopError) else MissingKernelError)(
        f"{op.name}: {reason}. Register a kernel for it, or move the tensors with "
        ".to_device('cpu')"
    ) from cause


@cython.final
cdef class Guarded(Kernel):
    """Runs a kernel within the context manager that `guard(index)` returns.

    If there is a `current_device`, that is not needed where it returns `index`.
    """

    cdef Kernel inner
    cdef object guard, index, current_device

    def __cinit__(self, Kernel inner not None, guard, index, current_device):
        self.function = <KernelFunction>run_guarded
        self.inner, self.guard, self.index = inner, guard, index
        self.current_device = current_device


cdef object run_guarded(Guarded self, Operator op, Keys keys, PyObject** args):
    if self.current_device is not None and self.current_device() == self.index:
        return self.inner.function(self.inner, op, keys, args)
    with self.guard(self.index):
        return self.inner.function(self.inner, op, keys, args)

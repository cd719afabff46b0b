"""Elementwise calls on a device that a replay makes as one generated kernel."""

cimport cython

from tdispatch._core.autograd.python_nodes import expect_write

from tdispatch._core.adapter.generated cimport fill, new_arrays, number_as
from tdispatch._core.jit.templates cimport laid_out_as
from tdispatch._core.tensors.replayed_views cimport current_array, write_array
from tdispatch._core.tensors.storage cimport new_storage
from tdispatch._core.tensors.tensor cimport Tensor, track


@cython.final
@cython.binding(False)
cdef class DeviceRun:
    """It takes the kernel's inputs and then the tensors that it writes, and returns new ones."""

    def __cinit__(self):
        self.codes, self.models = [], []

    def __call__(self, *operands):
        cdef list results = [new_like(<Tensor>model) for model in self.models]
        cdef list values = [
            current_array(<Tensor?>operand) if code is None else number_as(operand, code)
            for code, operand in zip(self.codes, operands)
        ]
        with self.device.backend.guard(self.device.index):
            if self.has_array and len(operands) == len(values):
                fill(self.generator, self.kernel, values, results)
            else:
                write(self, operands, values, results)
        return tuple(results)


cdef Tensor new_like(Tensor model):
    cdef Tensor tensor = laid_out_as(model)
    tensor.storage, tensor.data = new_storage(0, False), NULL
    track(tensor)
    return tensor


cdef int write(DeviceRun self, tuple operands, list values, list results) except -1:
    cdef Tensor target
    cdef tuple targets = operands[len(values):]
    cdef list arrays = [current_array(target) for target in targets]
    for target, array in zip(targets, arrays):
        for other in operands:
            # The pass has kept tensors of one storage apart, but memory may be wrapped twice.
            if type(other) is Tensor and other is not target:
                if self.generator.overlaps(array, current_array(<Tensor>other)):
                    raise ValueError("a target overlaps another operand")  # so the function runs
        expect_write(target)
    self.generator.launch(self.kernel, values, new_arrays(self.generator, results) + arrays)
    for target, array in zip(targets, arrays):
        write_array(target, array)
    return 0

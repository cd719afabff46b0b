"""Elementwise calls on a device that a replay makes as one generated kernel."""

cimport cython

from tdispatch._core.autograd.watches import expect_write

from tdispatch._core.adapter.generated cimport fill, new_arrays
from tdispatch._core.adapter.portable_kernel cimport number_as
from tdispatch._core.base.dtypes cimport dtypes
from tdispatch._core.jit.device_members cimport Member, keys_of
from tdispatch._core.jit.templates cimport Container, Held, Placed, laid_out_as
from tdispatch._core.tensors.replayed_views cimport current_array, write_array
from tdispatch._core.tensors.storage cimport new_storage
from tdispatch._core.tensors.tensor cimport Tensor, track


@cython.final
@cython.binding(False)
cdef class DeviceRun:
    """It takes the kernel's inputs and then the tensors that it writes, and returns new ones."""

    cdef readonly str __name__
    cdef object device, generator, kernel
    cdef list codes  # for each input, that of a number's dtype, or None for a tensor
    cdef list models  # of the new tensors, which are the kernel's first outputs

    def __cinit__(self):
        self.codes, self.models = [], []

    def __call__(self, *operands):
        cdef list results = [new_like(<Tensor>model) for model in self.models]
        cdef list values = [
            current_array(<Tensor?>operand) if code is None else number_as(operand, code)
            for code, operand in zip(self.codes, operands)
        ]
        with self.device.backend.guard(self.device.index):
            # To make its own results, the kernel needs an array to take their shape from.
            if None in self.codes and len(operands) == len(values):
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


cdef Call call_of(Trace trace, list members, list kept, list written):
    """One call for them all. It makes the tensors of the slots `kept`, and writes the others."""
    cdef DeviceRun run = DeviceRun()
    cdef Member member
    cdef dict values = {}  # by slot or number: where its latest value is among the kernel's
    cdef list operands = [], inputs = [], nodes = []
    run.device = (<Member>members[-1]).place[0]
    run.generator = run.device.backend.generator
    for key, operand, code in inputs_of(members):
        values[key] = len(inputs)
        operands.append(held(operand) if code is None else operand)
        inputs.append((dtype_of(trace, operand), False) if code is None else (dtypes[code], True))
        run.codes.append(code)
    cdef Py_ssize_t count = len(inputs)
    for member in members:
        named, given = tuple([dtypes[code] for code in member.codes]), len(member.operands)
        places = tuple([-1 if key is None else values[key] for key in keys_of(member)])
        nodes.append((member.formula, places, named[:given], named[given:]))
        count += len(member.results)
        stored = dtype_of(trace, member.results[0])
        if stored != named[given]:  # a target's dtype is its own
            nodes.append((run.generator.formulas["core::cast"], (count - 1,), (stored,), (stored,)))
            count += 1
        values.update(zip(member.results, range(count - len(member.results), count)))
    outputs = [(values[slot], dtype_of(trace, slot)) for slot in kept + written]
    run.kernel = run.generator.kernel(inputs, nodes, outputs)
    run.models = [trace.elsewhere[slot][0] for slot in kept]
    run.__name__ = f"one kernel of {', '.join([member.formula.name for member in members])}"
    cdef Call call = Call.__new__(Call)
    call.function, call.writes = run, []
    call.reads = [buffer for member in members for buffer in member.call.reads]
    call.arguments = container(tuple, operands + [held(slot) for slot in written])
    returned = container(tuple, [placed(trace, slot) for slot in kept])
    call.results = container(tuple, [returned, container(list, [])])
    return call


cdef list inputs_of(list members):
    """Each one's key, its slot or template, and a number's code. What is only written is none."""
    cdef Member member
    cdef set known = {None}
    cdef list found = []
    for member in members:
        for key, operand, code in zip(keys_of(member), member.operands, member.codes):
            if key not in known:
                known.add(key)
                found.append((key, operand, None if type(operand) is int else code))
        known.update(member.results)
    return found


cdef object dtype_of(Trace trace, object slot):
    return trace.elsewhere[slot][0].dtype


cdef Held held(Py_ssize_t slot):
    cdef Held made = Held.__new__(Held)
    made.slot = slot
    return made


cdef Placed placed(Trace trace, Py_ssize_t slot):
    cdef Placed made = Placed.__new__(Placed)
    made.model, made.holder = trace.elsewhere[slot][0], slot
    return made


cdef Container container(object cls, list items):
    cdef Container made = Container.__new__(Container)
    made.cls, made.items = cls, tuple(items)
    return made

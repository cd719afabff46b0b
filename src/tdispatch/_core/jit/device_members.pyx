"""Which calls of a trace can be part of a generated kernel, and on what operands."""

cimport cython

import numpy as np

from tdispatch._core.tensors.wrapping import number_on

from tdispatch._core.adapter.generated cimport Generated
from tdispatch._core.adapter.portable_kernel cimport number_as
from tdispatch._core.base.capi cimport tuple_items
from tdispatch._core.base.dtypes cimport COMPLEX128, FLOAT64, code_of
from tdispatch._core.base.keys cimport device_of
from tdispatch._core.calls.dispatch cimport Operator
from tdispatch._core.jit.templates cimport Constant, Container, Held, Number, slots_in
from tdispatch._core.jit.values cimport frozen
from tdispatch._core.tensors.tensor cimport Tensor


@cython.final
cdef class Member:
    """A call that can be part of a run."""


cdef object generated_kernel_of(Call call):
    """None unless it is a call of a built-in that has one."""
    if call.op is None or call.is_users:
        return None
    generator = device_of(call.keys).backend.generator
    return None if generator is None else generator.steps.get(<Operator>call.op)


cdef Member member_of(Trace trace, Call call):
    """None unless it is a built-in's generated kernel, on operands that one can take."""
    if call.function is number_on:
        return number_as_member(trace, call)
    cdef Generated kernel = generated_kernel_of(call)
    if kernel is None:
        return None
    cdef Member member = Member.__new__(Member)
    cdef tuple given = (<Container>call.arguments).items[:kernel.inputs]
    member.results = slots_in((<Container>call.results).items[0], [])
    member.call, member.formula, member.writes = call, kernel.fn, (<Operator>call.op).written != 0
    member.slots = {*slots_in(call.arguments, []), *member.results}
    cdef Tensor result = trace.elsewhere[member.results[0]][0]
    cdef tuple examples = tuple([example_of(trace, template) for template in given])
    if not result.size or any([example is NotImplemented for example in examples]):
        return None
    if member.writes and (
        len(member.results) > 1 or shares_storage(trace, member.results, member.slots)
    ):
        return None
    member.place = result.device, result.shape
    member.codes = kernel.codes_for(tuple_items(examples), result.code)
    member.operands = [
        (<Held>template).slot if type(template) is Held else None if example is None else template
        for template, example in zip(given, examples)
    ]
    return member if takes_numbers(member) else None


cdef Member number_as_member(Trace trace, Call call):
    """A number that is made a tensor, as those are that a derivative has saved."""
    number, dtype, device = (<Container>call.arguments).items
    generator = device.value.backend.generator
    if generator is None or example_of(trace, number) is NotImplemented:
        return None
    cdef Member member = Member.__new__(Member)
    member.call, member.formula = call, generator.formulas["core::copy"]
    member.place, member.operands = (device.value, ()), [number]
    member.codes, member.results = (code_of(dtype.value),) * 2, slots_in(call.results, [])
    member.slots = set(member.results)
    return member if takes_numbers(member) else None


cdef object example_of(Trace trace, object template):
    """An operand like this one. NotImplemented for one on the CPU, or a float that may change."""
    if type(template) is Constant:
        return (<Constant>template).value
    if type(template) is Number and (<Number>template).buffer.writers <= 1:
        return (<Number>template).cls(0)
    if type(template) is Held and (<Held>template).slot in trace.elsewhere:
        return trace.elsewhere[(<Held>template).slot][0]
    return NotImplemented


cdef bint takes_numbers(Member member) except -1:
    """Whether its numbers get their dtypes with no error or warning that needs the call itself."""
    for operand, code in zip(member.operands, member.codes):
        if type(operand) is Constant:
            try:
                with np.errstate(all="raise"):
                    number_as((<Constant>operand).value, code)
            except ArithmeticError:
                return False
        elif type(operand) is Number and code != FLOAT64 and code != COMPLEX128:
            if member.call.errstate is not None or "raise" in np.geterr().values():
                return False
    return True


cdef inline object storage_of(Trace trace, object slot):
    return trace.elsewhere[slot][1]


cdef bint shares_storage(Trace trace, object written, object used) except -1:
    """Whether a tensor that is written is on the storage of another that is used."""
    return any([
        slot != other and storage_of(trace, slot) == storage_of(trace, other)
        for slot in written for other in used
    ])


cdef list numbers_of(Member member):
    return [key for key in keys_of(member) if type(key) is tuple]


cdef tuple number_key(object operand, int code):
    """Equal for the numbers that can be one parameter: those with the same bits."""
    if type(operand) is Constant:
        return code, frozen(number_as((<Constant>operand).value, code))
    return code, (<Number>operand).buffer, (<Number>operand).offset


cdef list keys_of(Member member):
    """For each operand its slot, a tuple for a number, or None."""
    return [
        operand if operand is None or type(operand) is int else number_key(operand, code)
        for operand, code in zip(member.operands, member.codes)
    ]

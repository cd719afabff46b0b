"""A pass: a generated kernel takes a tensor itself in place of its `detach()`.

Autograd detaches each result that it saves. As a call, that would end the result's run.
"""

from tdispatch._core.tensors.tensor import detached

from tdispatch._core.jit.device_members cimport generated_kernel_of
from tdispatch._core.jit.steps cimport Call, Trace
from tdispatch._core.jit.templates cimport Container, Held, slots_in


def skip_device_aliases(Trace trace not None):
    """An alias that something else needs is made just before that."""
    cdef dict sources = {}, unmade = {}  # by an alias's slot: that of its tensor, and its call
    cdef list done = []
    cdef Call call
    if not trace.elsewhere:
        return
    for step in trace.steps:
        call = step if type(step) is Call else None
        if call is not None and is_alias(trace, call):
            rename(call.arguments, sources)
            (slot,), (source,) = slots_in(call.results, []), slots_in(call.arguments, [])
            sources[slot], unmade[slot] = source, call
            continue
        if call is not None and generated_kernel_of(call) is not None:
            rename(call.arguments, sources)
            rename(call.results, sources)
        elif call is not None:
            done += [unmade.pop(slot) for slot in slots_in(call.arguments, []) if slot in unmade]
        done.append(step)
    trace.steps = done + [unmade.pop(slot) for slot in slots_in(trace.result, []) if slot in unmade]


cdef bint is_alias(Trace trace, Call call) except -1:
    """Not that of an empty tensor, which `out=` may resize."""
    if call.function is not detached:
        return False
    model = trace.elsewhere[slots_in(call.results, [])[0]][0]
    return model.size > 0 and model.device.backend.generator is not None


cdef int rename(object template, dict sources) except -1:
    if type(template) is Container:
        for item in (<Container>template).items:
            rename(item, sources)
    elif type(template) is Held:
        (<Held>template).slot = sources.get((<Held>template).slot, (<Held>template).slot)
    return 0

from tdispatch._core.jit.steps cimport Call, Trace


cdef Call call_of(Trace trace, list members, list kept, list written)

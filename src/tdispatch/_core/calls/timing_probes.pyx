"""The steps of a call, each by itself in a loop, for `bench` to time."""

from cpython.object cimport PyObject
from libc.stdint cimport int64_t
from tdispatch_abi cimport TD_CAPSULE, TDCall

from tdispatch._core.base.capi cimport tuple_items
from tdispatch._core.base.context cimport State, current
from tdispatch._core.base.keys cimport Device, Keys
from tdispatch._core.calls.bind cimport Binding, bind, unbind
from tdispatch._core.calls.dispatch cimport Kernel, Operator, Row, extract_keys, run


cdef object do_nothing(Kernel _self, Operator _op, Keys _keys, PyObject** _args):
    return None


def empty_twin(Operator op not None, Device device not None):
    """An operator of the same schema, outside the registry, whose kernel does nothing."""
    cdef Kernel kernel = Kernel.__new__(Kernel)
    kernel.function = do_nothing
    twin = Operator(op.schema)
    twin._set_row(device, Row([], kernel))
    return twin


def repeat_binding(Operator op not None, tuple args not None, dict kwargs not None, long times):
    cdef Binding binding
    cdef tuple values = args + tuple(kwargs.values()), names = tuple(kwargs)
    cdef PyObject* keywords = <PyObject*>names if names else NULL
    for _ in range(times):
        if not bind(op, tuple_items(values), len(args), keywords, op.positional, &binding):
            raise TypeError(f"these arguments do not fit {op.name}")
        unbind(&binding)


def repeat_look_up(Operator twin not None, tuple args not None, dict kwargs not None, long times):
    cdef tuple bound = Operator._bind(twin, args, kwargs)[0]
    cdef State state
    for _ in range(times):
        state = current()
        keys = (extract_keys(twin, tuple_items(bound)) | state.added) & state.allowed
        run(twin, keys, tuple_items(bound))


cdef int empty_kernel(void** _data, const int64_t* _sizes, TDCall* _call) noexcept nogil:
    return 0


EMPTY_KERNEL = TD_CAPSULE(empty_kernel)  # so that timing a native kernel needs no compiler

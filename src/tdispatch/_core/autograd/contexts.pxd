from tdispatch._core.autograd.python_nodes cimport CallbackNode


cdef class Keeper(CallbackNode):
    cdef public object needs_input_grad
    cdef public object _saved  # a tuple, or None once it is freed
    cdef public object _kept  # likewise a dict: the attributes that hold tensors
    cdef public set _lent  # the arrays that backward has borrowed, or None
    cdef public tuple _dirty
    cdef public tuple _constants
    cdef public list _outlines  # of the arguments
    cdef public bint _opaque  # backward works on values whose history is unknown
    cdef public bint _lends_arrays  # backward gets ndarrays for the tensors
    cdef bint keeps_own  # one of the call's outputs

    cpdef tuple _seal_inputs(self, inputs, outputs)
    cpdef _seal_outputs(self, outputs, tuple constants)


cpdef object outline(object value)

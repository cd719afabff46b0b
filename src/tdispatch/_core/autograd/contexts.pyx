"""What forward leaves on `ctx`, made safe from later writes. The rest of `ctx` is in Python."""

cimport cython
cimport numpy as cnp

from tdispatch._core.base.messages import describe

from tdispatch._core.autograd.saved cimport Saved, save
from tdispatch._core.autograd.view_history cimport node_of
from tdispatch._core.base.capi cimport enter_recursion, leave_recursion
from tdispatch._core.base.dtypes cimport is_inexact
from tdispatch._core.base.keys cimport GRAD_KEYS
from tdispatch._core.base.trees cimport is_array, leaves_of, map_leaves
from tdispatch._core.calls.bind cimport flatten
from tdispatch._core.tensors.tensor cimport Tensor, on_cpu

cnp.import_array()

cdef tuple NO_ARRAY = (None, False)
cdef tuple ABSENT = ((), False)  # an optional tensor, whose gradient may be computed all the same


@cython.final
cdef class Own:
    """Stands for one of the call's own outputs until that has its history."""

    cdef Py_ssize_t place


@cython.binding(False)
cdef class Keeper(CallbackNode):
    """A subclass has a `__dict__`, and gives `_raising_node`, `_keep_array` and `_lend`."""

    def __cinit__(self):
        self._saved, self._kept, self._dirty, self._constants = (), {}, [], []
        self._lent = set()

    def save_for_backward(self, *tensors):
        """Keep these for `saved_tensors`."""
        for value in tensors:
            if not (value is None or type(value) is Tensor or hasattr(value, "shape")):
                raise TypeError(
                    f"save_for_backward takes tensors, got {describe(value)}. "
                    "Keep anything else as an attribute of ctx"
                )
        self._saved = tensors

    cpdef list _seal_inputs(self, inputs, outputs):
        """Guard what forward left here, but for its outputs. Returns the constant ones' places."""
        cdef Sealing seal = Sealing.__new__(Sealing)
        cdef Py_ssize_t place
        seal.ctx, seal.given = self, {id(value) for value in leaves_of(inputs)}
        seal.places = {id(tensor): place for place, tensor in enumerate(flatten(outputs, []))}
        seal.dirty = {id(tensor) for tensor in self._dirty}
        self._saved = tuple([seal.of(value) for value in self._saved or ()])
        attributes = self.__dict__
        self._kept = {
            name: map_leaves(seal, attributes.pop(name))
            for name, value in list(attributes.items()) if holds_array(value)
        } if attributes else {}
        cdef list constants = [seal.places[id(x)] for x in self._constants if id(x) in seal.places]
        self._dirty, self._constants = [], []
        return constants

    cpdef _seal_outputs(self, outputs, list constants):
        cdef OutputSealing seal = OutputSealing.__new__(OutputSealing)
        cdef Tensor tensor
        seal.tensors, seal.constants = flatten(outputs, []), constants
        for place in constants:  # take back the history that this node has just given them
            tensor = seal.tensors[place]
            tensor.node = tensor.view = None
            tensor.keys &= ~GRAD_KEYS
        self._saved = tuple([seal.of(value) for value in self._saved])
        if self._kept:
            self._kept = map_leaves(seal, self._kept)


cdef bint holds_array(object value) except -1:
    for item in leaves_of(value):
        if type(item) is Tensor or is_array(item):
            return True
    return False


@cython.final
@cython.internal
cdef class Sealing:
    """Tensors are known by their ids, since a reference would make an output someone else's."""

    cdef Keeper ctx
    cdef set given
    cdef set dirty
    cdef dict places  # of the outputs
    cdef object unknown

    def __call__(self, value):
        return self.of(value)

    cdef object of(self, object value):
        cdef Own own
        key = id(value)
        if type(value) is not Tensor:
            return self.ctx._keep_array(value, key in self.given) if is_array(value) else value
        if key in self.places and (key not in self.given or key in self.dirty):
            own = Own.__new__(Own)
            own.place = self.places[key]
            return own
        cdef Saved saved = save(<Tensor>value, self.history(<Tensor>value, key in self.given))
        # A copy that was made at once may be other calls' too, and an ndarray is written unseen.
        if self.ctx._lends_arrays and on_cpu(<Tensor>value) and saved.tensor is not value:
            return self.ctx._lend(saved, value.dtype)
        return saved

    cdef object history(self, Tensor tensor, bint is_given):
        if not is_inexact(tensor.code):
            return None
        # The edge of a tensor that was written is that of the value that it had before.
        if not any([(<Tensor?>other).storage is tensor.storage for other in self.ctx._dirty]):
            edge = node_of(tensor)
            if edge is not None or is_given:
                return edge
        if self.unknown is None:
            self.unknown = self.ctx._raising_node(())
        return self.unknown


@cython.final
@cython.internal
cdef class OutputSealing:
    cdef list tensors
    cdef list constants

    def __call__(self, value):
        return self.of(value)

    cdef object of(self, object value):
        if type(value) is not Own:
            return value
        cdef Saved saved = save(<Tensor>self.tensors[(<Own>value).place], None)
        if (<Own>value).place not in self.constants:
            saved.mark_result((<Own>value).place)
        return saved


cpdef object outline(object value):
    """What the check for swapped gradients must know of an argument, without keeping it alive.

    That is `(shape, needs_grad)`, with no shape for what has no gradient; or a list of those.
    """
    cdef list items
    if type(value) is Tensor:
        if not is_inexact((<Tensor>value).code):
            return NO_ARRAY
        return value.shape, node_of(<Tensor>value) is not None
    if isinstance(value, (list, tuple)):
        enter_recursion()
        try:
            items = [outline(item) for item in value]
        finally:
            leave_recursion()
        return items if items.count(NO_ARRAY) < len(items) else NO_ARRAY
    if not is_array(value):
        return ABSENT if value is None else NO_ARRAY
    if isinstance(value, cnp.generic) or not isinstance(value.shape, tuple):
        return NO_ARRAY
    is_whole = isinstance(value, cnp.ndarray) and value.dtype.kind in "biu"
    return NO_ARRAY if is_whole else (value.shape, False)

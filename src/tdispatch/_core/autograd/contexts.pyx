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
from tdispatch._core.tensors.tensor cimport Tensor, on_cpu, shape_tuple

cnp.import_array()

cdef enum:
    FEW = 8

cdef dict NOTHING_KEPT = {}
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
        self._saved, self._kept, self._dirty, self._constants = (), NOTHING_KEPT, (), ()

    def save_for_backward(self, *tensors):
        """Keep these for `saved_tensors`."""
        for value in tensors:
            if not (value is None or type(value) is Tensor or hasattr(value, "shape")):
                raise TypeError(
                    f"save_for_backward takes tensors, got {describe(value)}. "
                    "Keep anything else as an attribute of ctx"
                )
        self._saved = tensors

    cpdef tuple _seal_inputs(self, inputs, outputs):
        """Guard what forward left here, but for its outputs. Returns the constant ones' places."""
        cdef dict attributes = self.__dict__
        if not (self._saved or attributes or self._constants):
            self._dirty = ()
            return ()
        cdef Sealing seal = Sealing.__new__(Sealing)
        seal.ctx, seal.given = self, places_of(leaves_of(inputs))
        seal.outputs, seal.dirty = places_of(flatten(outputs, [])), places_of(self._dirty)
        self._saved = tuple([seal.of(value) for value in <tuple?>(self._saved or ())])
        if attributes:
            self._kept = {
                name: map_leaves(seal, attributes.pop(name))
                for name, value in list(attributes.items()) if holds_array(value)
            }
        cdef tuple constants = ()
        if self._constants:
            places = [place_of(tensor, seal.outputs) for tensor in self._constants]
            constants = tuple([place for place in places if place >= 0])
        self._dirty = self._constants = ()
        return constants

    cpdef _seal_outputs(self, outputs, tuple constants):
        if not (self.keeps_own or constants):
            return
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


cdef object places_of(object values):
    """For `place_of`: a few values themselves, or else their places by id."""
    return values if len(values) <= FEW else {id(value): i for i, value in enumerate(values)}


cdef Py_ssize_t place_of(object value, object places) except -2:
    """Its last place, or -1."""
    cdef Py_ssize_t place
    if type(places) is dict:
        return (<dict>places).get(id(value), -1)
    for place in range(len(places) - 1, -1, -1):
        if places[place] is value:
            return place
    return -1


cdef bint holds_array(object value) except -1:
    for item in leaves_of(value):
        if type(item) is Tensor or is_array(item):
            return True
    return False


@cython.final
@cython.internal
@cython.freelist(4)
cdef class Sealing:
    """It must be gone when the outputs get their history, or they would be someone else's."""

    cdef Keeper ctx
    cdef object given, outputs, dirty  # from `places_of`
    cdef object unknown

    def __call__(self, value):
        return self.of(value)

    cdef object of(self, object value):
        cdef Own own
        cdef bint is_given = place_of(value, self.given) >= 0
        if type(value) is not Tensor:
            return self.ctx._keep_array(value, is_given) if is_array(value) else value
        cdef Py_ssize_t place = place_of(value, self.outputs)
        if place >= 0 and (not is_given or place_of(value, self.dirty) >= 0):
            own = Own.__new__(Own)
            own.place, self.ctx.keeps_own = place, True
            return own
        cdef Saved saved = save(<Tensor>value, self.history(<Tensor>value, is_given))
        # A copy that was made at once may be other calls' too, and an ndarray is written unseen.
        if self.ctx._lends_arrays and on_cpu(<Tensor>value) and saved.tensor is not value:
            return self.ctx._lend(saved, value.dtype)
        return saved

    cdef object history(self, Tensor tensor, bint is_given):
        if not is_inexact(tensor.code):
            return None
        for other in self.ctx._dirty:
            if (<Tensor?>other).storage is tensor.storage:
                break  # its edge is that of the value that it had before
        else:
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
    cdef tuple constants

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
        shape = shape_tuple((<Tensor>value).ndim, (<Tensor>value).dims)
        return shape, node_of(<Tensor>value) is not None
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

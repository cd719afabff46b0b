"""One call with batched arguments, as its batching rule sees it."""

cimport cython

from tdispatch._core.base import upcalls
from tdispatch._core.base.observers import unobserved

from tdispatch._core.base.capi cimport tuple_items
from tdispatch._core.base.dtypes cimport is_inexact
from tdispatch._core.base.keys cimport BACKEND, Keys, on_meta
from tdispatch._core.base.observers cimport is_observed
from tdispatch._core.calls.bind cimport as_tuple, has, tensors_among
from tdispatch._core.calls.dispatch cimport run
from tdispatch._core.kernels.python_kernel cimport scalars_as_tensors
from tdispatch._core.tensors.batched cimport is_at, live_level
from tdispatch._core.tensors.storage cimport births
from tdispatch._core.tensors.tensor cimport MAX_DIMS, allocate, finish_layout, is_batched, on_cpu

cdef Keys META = on_meta(BACKEND)
cdef list WIDENING = [(slice(None), *[None] * count) for count in range(MAX_DIMS + 1)]


@cython.final
@cython.binding(False)
cdef class Batch:
    """A rule is `rule(batch, *arguments)`, with every argument by position, as an example has it.

    It returns each result's values, with the batch axis first. Only the latest `level` counts as
    batched here: the rule's own calls take care of the earlier ones.

    `example` is what the call gives for one example on meta, where the operator has a kernel there.
    So that has checked the arguments, and a rule need not.
    """

    def __init__(self, *_args, **_kwargs):
        raise TypeError("a Batch is made by a call under vmap")

    @property
    def size(self):
        return self.level.size if self.level is not None else 0

    @property
    def shape(self):
        """That of the result's values."""
        return (self.size, *self.example.shape)

    @property
    def device(self):
        return self.tensors[0].device

    def has(self, value):
        """Whether this argument is batched, or one in this list."""
        if type(value) in (tuple, list):
            return any([self.has(item) for item in value])
        return is_at(value, self.level)

    cpdef object of(self, object value, int ndim=0):
        """A batched argument's values, with 1s in front of an example to give it `ndim` axes.

        Any other comes back as it is, so that they all broadcast as they do in one example.
        """
        if type(value) is tuple:
            return tuple([self.of(item, ndim) for item in <tuple>value])
        if not is_at(value, self.level):
            return value
        cdef Tensor tensor = <Tensor>value
        values = tensor.wrapped
        return values[WIDENING[ndim - tensor.ndim]] if ndim > tensor.ndim else values

    def full(self, value, int ndim=0, dtype=None):
        """`of`, but any other is repeated for each example. A number gets this `dtype`."""
        if is_at(value, self.level):
            return self.of(value, ndim)
        if type(value) is not Tensor:
            value = upcalls.asarray(value, dtype, self.device)
        ones = (1,) * (ndim - (<Tensor>value).ndim)
        return upcalls.broadcast_to(value, (self.size, *ones, *value.shape))

    def argument(self, name):
        return self.arguments[self.op.names.index(name)]

    def call(self, **changes):
        """The operator on the values, and with other arguments by these names."""
        return self.op.call_boxed([
            changes[name] if name in changes else self.of(value)
            for name, value in zip(self.op.names, self.arguments)
        ])

    def with_tensors(self):
        """The arguments as a user's kernel gets them: a number given as a Tensor is one."""
        cdef int position
        cdef PyObject** args = tuple_items(self.arguments)
        cdef Keys keys = (<Tensor>self.tensors[0]).keys
        return [
            scalars_as_tensors(self.op, keys, args, value)
            if has(self.op.tensors | self.op.tensor_lists, position) else value
            for position, value in enumerate(self.arguments)
        ]

    def on_meta(self):
        return run_example(self)


cdef Batch new_batch(Operator op, PyObject** args):
    """`tensors` are those that the latest level batches."""
    cdef Batch batch = Batch.__new__(Batch)
    cdef Tensor tensor
    cdef Level level
    batch.op, batch.arguments, batch.before = op, as_tuple(args, op.count), births
    for tensor in tensors_among(args, op.tensors | op.tensor_lists):
        if not is_batched(tensor):
            continue
        level = live_level(tensor)
        if batch.level is None or level.number > batch.level.number:
            batch.level, batch.tensors, batch.is_uniform = level, [], True
        if level is batch.level:
            batch.tensors.append(tensor)
            batch.is_uniform &= tensor.storage.is_uniform
    if batch.level is None:
        raise TypeError(f"{op.name} has no batched argument")
    return batch


cdef object without_data(object value, bint is_index):
    """Indices that the host can read stay, to be checked against an example's bounds."""
    cdef int axis
    if type(value) is tuple:
        return tuple([without_data(item, is_index) for item in <tuple>value])
    if type(value) is not Tensor:
        return value
    cdef Tensor tensor = <Tensor>value
    if is_index and on_cpu(tensor) and not is_inexact(tensor.code):
        return tensor
    cdef Tensor twin = allocate(META, tensor.code, tensor.ndim, tensor.dims)
    for axis in range(tensor.ndim):
        twin.strides[axis] = tensor.strides[axis]
    finish_layout(twin)
    return twin


cdef object run_example(Batch batch):
    """The call of one example on meta: its error if it has one, and else its results' shapes."""
    if is_observed():
        return unobserved(batch.on_meta)
    cdef Operator op = batch.op
    cdef int position
    cdef tuple arguments = tuple([
        without_data(value, has(op.host_indices, position))
        if has(op.tensors | op.tensor_lists, position) else value
        for position, value in enumerate(batch.arguments)
    ])
    return run(op, META, tuple_items(arguments))

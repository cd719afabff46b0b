"""The entry at vmap's key: take the latest level off the arguments, run a rule, and put it back on.

It stands above every other layer, so Autograd, modes and backends see plain calls on the values.
What a loop would share or copy is decided here, once for all rules: which results are views, and
what a write reaches.
"""

cimport cython
from cpython.object cimport PyObject

from tdispatch._core.base import upcalls
from tdispatch._core.tensors.batched import freeze
from tdispatch._core.tensors.copied_views import COPIED_VIEW

from tdispatch._core.autograd.batched_writes cimport give_own_examples
from tdispatch._core.autograd.writes_and_views cimport check_writable, link
from tdispatch._core.base.capi cimport tuple_items
from tdispatch._core.base.keys cimport Keys
from tdispatch._core.base.observers cimport is_observed, of_thread
from tdispatch._core.calls.bind cimport flatten, has, pack_results
from tdispatch._core.calls.dispatch cimport Kernel, KernelFunction, Operator, call_bound
from tdispatch._core.layers.batches cimport Batch, new_batch, run_example
from tdispatch._core.tensors.batched cimport batch_outermost, batched, batched_on, dense_copy, is_at
from tdispatch._core.tensors.tensor cimport Tensor


@cython.final
cdef class Batching(Kernel):
    """`rule` is as `Batch` says, or None for an operator whose tensors all broadcast together.

    With `checks`, the call of one example runs on meta first.
    """

    cdef object rule
    cdef bint checks

    def __cinit__(self, rule, bint checks):
        self.function, self.rule, self.checks = <KernelFunction>run_batching, rule, checks


class Unbatched(tuple):
    """A rule's result that is the same for every example: its one item."""


class Viewing(tuple):
    """A result's values, where an example's may be a view. Those that are follow as more items."""


cdef object run_batching(Batching self, Operator op, Keys _keys, PyObject** args):
    cdef Batch batch = new_batch(op, args)
    cdef int position
    if self.checks and (self.rule is not None or op.written):
        batch.example = run_example(batch)
    for position in range(op.count if op.written else 0):
        if has(op.written, position):
            for target in flatten(<object>args[position], []):
                prepare_write(batch, position, <Tensor>target)
    if self.rule is None:
        returned = broadcast(batch, self.checks)
    elif is_observed():  # a float that `jit` may change must not be taken for a constant
        returned = self.rule(batch, *of_thread().stand_in_for(batch.arguments))
    else:
        returned = self.rule(batch, *batch.arguments)
    if op.returns_fresh_tensor and type(returned) is Tensor:
        return as_fresh(batch, <Tensor>returned)
    cdef list seen = []
    cdef tuple values = (returned,) if len(op.sources) == 1 else tuple(returned or ())
    return pack_results(op, [
        <object>args[source] if source >= 0 and has(op.written, source)
        else as_results(batch, source, values[position], seen)
        for position, source in enumerate(op.sources)
    ])


cdef object broadcast(Batch batch, bint explains):
    cdef Operator op = batch.op
    cdef int ndim = 0
    for value in batch.arguments:
        if type(value) is Tensor:
            ndim = max(ndim, (<Tensor>value).ndim)
    cdef tuple values = tuple([batch.of(value, ndim) for value in batch.arguments])
    try:
        return call_bound(op, tuple_items(values))
    except ValueError as error:
        refusal = error
    if explains:
        run_example(batch)  # whose error has the shapes that the user knows
    raise refusal


cdef int prepare_write(Batch batch, int position, Tensor target) except -1:
    cdef Operator op = batch.op
    if not (is_at(target, batch.level) and target.storage.is_lent and not target.storage.guards):
        check_writable(op, position, target)
    if not target.size and op.schema.arguments[position].is_out and batch.example is not None:
        if all([result.shape != target.shape for result in flatten(batch.example, [])]):
            raise batch.level.error(f"{op.name} can't resize its `out`. Give it the result's shape")
    if target.storage.freezes:
        raise batch.level.error(f"{op.name} would write to {COPIED_VIEW}")
    batch.level.copies.note_write(target.storage)
    if not is_at(target, batch.level) or target.storage.is_lent:
        give_own_examples(target, batch.level, op.name)
    target.storage.is_uniform &= batch.is_uniform
    return 0


cdef Tensor as_fresh(Batch batch, Tensor values):
    values = batch_outermost(values) if values.storage.born > batch.before else dense_copy(values)
    cdef Tensor result = batched(values, batch.level)
    result.storage.is_uniform = batch.is_uniform
    return result


cdef object as_results(Batch batch, int source, object value, list seen):
    """`source` is the argument that the schema lets it be a view of, or -1."""
    if type(value) is Unbatched:
        is_old = (<Tensor?>value[0]).storage.born <= batch.before
        return upcalls.copy(value[0]) if source < 0 and is_old else value[0]
    if type(value) is Viewing:
        result = as_results(batch, source, value[0], seen)
        if source >= 0 and (<Tensor?>result).storage.born > batch.before:
            for tensor in flatten(batch.arguments[source], [result]):
                freeze(tensor, batch.level)
        return result
    if type(value) in (list, tuple):
        return [as_results(batch, source, item, seen) for item in value]
    if type(value) is not Tensor:
        return value
    seen.append(value)
    if source < 0 or not is_at(batch.arguments[source], batch.level):
        return as_fresh(batch, <Tensor>value)
    cdef Tensor values = <Tensor>value, base = <Tensor>batch.arguments[source]
    if values.storage is not (<Tensor>base.wrapped).storage or gives_copy(batch):
        return as_fresh(batch, values)
    view = batched_on(base.storage, values[(...,)] if values is base.wrapped else values)
    return link(batch.op, tuple_items(batch.arguments), source, view, len(seen) - 1, True)


cdef inline bint gives_copy(Batch batch) noexcept:
    """As `x[0]` does of a vector, where the values of all examples are still a view."""
    return type(batch.example) is Tensor and (<Tensor>batch.example).view is None

"""Which rule `vmap` runs for an operator: a user's, its own, its composite, or else a loop."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

from tdispatch._core.autograd.graph import nodes_so_far
from tdispatch._core.base.context import GradMode, is_recording
from tdispatch._core.base.keys import VMAP, all_layers
from tdispatch._core.calls.bind import tensors_in
from tdispatch._core.calls.dispatch import Kernel, Operator
from tdispatch._core.layers.batches import Batch
from tdispatch._core.layers.batching import Batching, Viewing
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.errors import MissingKernelError
from tdispatch.library import registry
from tdispatch.library.entries import Entry, Resolver
from tdispatch.library.examples import (
    by_loop,
    by_rule,
    misses_derivative,
    warn_of_loop,
    warn_of_missed_derivative,
)
from tdispatch.library.keys import AUTOGRAD, IMPLICIT
from tdispatch.library.namespaces import ops
from tdispatch.library.registry import BROADCASTING, Registration
from tdispatch.library.sources import Source, name_of, source_of
from tdispatch.library.trees import is_array, map_leaves
from tdispatch.schema.model import out_names, returns_views, writes

Rule = Callable[..., Any]


def entry_at_vmap(resolver: Resolver, backend: str) -> Entry:
    if (registered := resolver.registered_rule()) is not None:
        return registered
    at_autograd = resolver.at_layer(AUTOGRAD, backend)
    if at_autograd.origin == IMPLICIT:
        return at_autograd._replace(key=VMAP)
    definition = registry.definition_of(resolver.op)
    rule, forms = definition.batching, definition.forms
    checks = resolver.at_backend("Meta").origin == "kernel"
    if rule == BROADCASTING and not out_names(resolver.op.schema):
        return _ours("kernel", "broadcasting", definition.source, None, checks)
    if callable(rule) and not (hasattr(rule, "calls_others") and _is_overridden(resolver, backend)):
        return _ours("kernel", name_of(rule), source_of(rule) or definition.source, rule, checks)
    if forms is not None and resolver.op is not forms.functional:
        through = partial(_through_functional, forms.functional)
        return _ours("kernel", "its functional form", definition.source, through, checks)
    return _ours("fallback", "a loop over the examples", definition.source, _looped, False)


def _is_overridden(resolver: Resolver, backend: str) -> bool:
    """Whether a user's kernel may run for a built-in, at a layer or in the place of its own."""
    at_backend = resolver.at_backend(backend)
    entries = [resolver.at_layer(layer, backend) for layer in all_layers()]
    entries += [at_backend] * (bool(at_backend.shadows) or backend == "CPU")
    return any(e.kernel and e.origin != "fallback" and not e.kernel.built_in for e in entries)


def _ours(origin: str, name: str, source: Source, rule: Rule | None, checks: bool) -> Entry:
    kernel = Registration(name, source, lambda _op: Batching(rule, checks), built_in=True)
    return Entry(VMAP, origin, kernel)


def users_registration(rule: Rule, source: Source) -> Registration:
    if not callable(rule):
        raise TypeError(f"a batching rule must be callable, got {type(rule).__name__}")

    def build(_op: Operator) -> Kernel:
        return Batching(partial(_users, rule), False)

    return Registration(name_of(rule), source_of(rule) or source, build, fn=rule)


def _users(rule: Rule, batch: Batch, *arguments: Any) -> Any:
    args, kwargs, given = [], {}, batch.with_tensors()
    for argument, value in zip(batch.op.schema.arguments, given, strict=True):
        value = list(value) if type(value) is tuple and argument.type.base == "Tensor" else value
        if argument.kwarg_only:
            kwargs[argument.name] = value
        else:
            args.append(value)
    if batch.has(list(kwargs.values())):
        raise batch.level.error(
            f"{batch.op.name} got a batched tensor by keyword, and its rule has `in_dims` for the "
            "positional arguments alone. Make that argument positional"
        )
    before, entry = nodes_so_far(), _autograd_entry(batch, given)
    is_constant = entry is not None and entry.origin == "fallthrough"
    with GradMode(False) if is_constant else nullcontext():
        returned = by_rule(batch.op.name, rule, batch.level, args, kwargs)
    count = len(batch.op.schema.returns)
    if count > 1 and (not isinstance(returned, tuple | list) or len(returned) != count):
        raise TypeError(f"the batching rule of {batch.op.name} must give its {count} results")
    if returns_views(batch.op.schema):
        returned = map_leaves(lambda x: Viewing((x,)) if type(x) is Tensor else x, returned)
    if entry is None or is_constant or not misses_derivative(arguments, returned, before):
        return returned
    # A rule may give an operator the gradient that it lacks, but not lose it or change a user's.
    is_users = (
        entry.origin not in ("fallback", IMPLICIT) and entry.kernel and not entry.kernel.built_in
    )
    if not is_users and any(x.requires_grad for x in tensors_in(returned)):
        return returned
    warn_of_missed_derivative(batch.op, batch.op.name, batch.level, "the operator")
    return _each_example(batch, arguments)


def _autograd_entry(batch: Batch, given: list[Any]) -> Entry | None:
    """If a gradient is needed, and a loop could still take the rule's place."""
    is_needed = is_recording() and any(x.requires_grad for x in tensors_in(given))
    if not is_needed or writes(batch.op.schema) or not batch.size:
        return None
    return Resolver(batch.op).at_layer(AUTOGRAD, batch.device.backend.name)


def _through_functional(functional: Operator, _batch: Batch, *arguments: Any) -> None:
    count = len(functional.schema.arguments)
    returned = functional.call_boxed(arguments[:count])
    results = returned if isinstance(returned, tuple) else (returned,)
    for target, result in zip(arguments[count:] or arguments[:1], results, strict=True):
        target[...] = result


def _looped(batch: Batch, *arguments: Any) -> Any:
    op = batch.op
    way_out = f"one with tdispatch.library.register_vmap({op.name!r}, rule)"
    warn_of_loop(op, op.name, batch.level, way_out)
    return _each_example(batch, arguments)


def _each_example(batch: Batch, arguments: tuple[Any, ...]) -> Any:
    op = batch.op
    if batch.size:
        return by_loop(
            op.name, op.call_boxed, batch.level, arguments, may_view=returns_views(op.schema)
        )
    try:
        example = batch.on_meta()
    except MissingKernelError:
        raise batch.level.error(
            f"there are no examples, so nothing shows the shape that {op.name} gives. Give it a "
            "shape function, with register_fake"
        ) from None
    device = batch.device
    return map_leaves(
        lambda x: ops.core.empty((0, *x.shape), x.dtype, device=device) if is_array(x) else x,
        example,
    )

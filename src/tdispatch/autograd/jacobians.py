"""The matrix of a recorded call's derivative, by batches of rows or of columns."""

from collections.abc import Iterator
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np

from tdispatch._core.autograd.graph import nodes_so_far
from tdispatch._core.autograd.surveys import Survey
from tdispatch._core.base.context import GradMode
from tdispatch._core.tensors import batched
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd.batched_passes import End
from tdispatch.autograd.linear_maps import LinearMap
from tdispatch.autograd.peeking import peek_any
from tdispatch.autograd.recorded_calls import RecordedCall, as_one_tensor
from tdispatch.errors import AutogradError, MissingKernelError
from tdispatch.library.namespaces import ops
from tdispatch.library.trees import is_array, map_leaves

# The bytes that one batched pass may take: for a gradient, so that it stays near the cache, and for
# all of them, which few graphs hold at once.
_MOST_FOR_ONE, _MOST_FOR_ALL = 4 << 20, 256 << 20
_LARGE = 8 << 10  # bytes, from which the work on an array outweighs the call

Blocks = list[list[Tensor]]  # by output and input


def as_tree(returned: Any) -> Any:
    return map_leaves(lambda leaf: None if leaf is None else as_one_tensor(leaf), returned)


def as_stack_or_tree(returned: Any) -> Any:
    return as_tree(returned) if _shape_as_stack(returned) is None else as_one_tensor(returned)


def _shape_as_stack(value: Any) -> tuple[int, ...] | None:
    if not isinstance(value, list | tuple):
        return None if isinstance(value, dict) else tuple(value.shape) if is_array(value) else ()
    shapes = {None if item is None else _shape_as_stack(item) for item in value} or {()}
    shape = shapes.pop()
    return None if shapes or shape is None else (len(value), *shape)


def jacobian_of(call: RecordedCall) -> Any:
    backward = LinearMap.backward(call)
    survey = backward.survey()
    with GradMode(call.nested, force=True):
        blocks = _by_columns(backward, survey, call.nested) or _by_rows(
            backward, survey, call.nested
        )
    each = iter(blocks)
    jacobian = map_leaves(lambda x: None if x is None else call.arrange(next(each)), call.result)
    call.finish()
    return jacobian


def _count(ends: list[End]) -> int:
    return sum(prod(end.shape) for end in ends)


def _by_rows(backward: LinearMap, survey: Survey, create_graph: bool) -> Blocks:
    matrices = _images(backward, _chunk(backward, survey), create_graph, axis=0)
    return [
        [
            _block(matrix, rows, output, x)
            for matrix, x in zip(matrices, backward.targets, strict=True)
        ]
        for output, rows in _with_places(backward.sources)
    ]


def _by_columns(backward: LinearMap, survey: Survey, create_graph: bool) -> Blocks | None:
    """None unless that is the cheaper way, and is sure to give what the rows would.

    A column costs about as much as a row, after one pass that all share. Where a slope is infinite,
    0 times that is NaN in other places in the two directions, so the rows decide.
    """
    outputs, inputs = backward.sources, backward.targets
    if 2 * _count(inputs) >= _count(outputs) or survey.is_opaque or survey.users or survey.inspects:
        return None
    if len({end.dtype for end in outputs + inputs}) > 1:
        return None
    try:
        with np.errstate(all="ignore"):
            forward = backward.transposed(survey)
            forward.skips_zeros = _is_sparse(survey, _count(inputs))
            chunk = 1 if forward.skips_zeros else _chunk(forward, survey)
            matrices = _images(forward, chunk, create_graph, axis=-1)
            if any(peek_any(~ops.core.isfinite(matrix.detach().sum())) for matrix in matrices):
                return None
    except (AutogradError, MissingKernelError):  # a formula has no derivative at this point
        return None
    return [
        [_block(matrix, (..., columns), output, x) for x, columns in _with_places(inputs)]
        for output, matrix in zip(outputs, matrices, strict=True)
    ]


def _is_sparse(survey: Survey, columns: int) -> bool:
    """Whether the inputs are taken apart into numbers that act on large arrays, as in a fit.

    Each column then reaches only some of the calls, and a batch would take it through them all.
    """
    return survey.numbers >= columns and survey.total >= _LARGE * survey.arrays


def _block(matrix: Tensor, index: Any, output: End, x: End) -> Tensor:
    part = matrix[index]
    part = part if part.size == matrix.size else ops.core.copy(part)
    return part.reshape(output.shape + x.shape)


def _with_places(ends: list[End]) -> Iterator[tuple[End, slice]]:
    """Where each one's elements stand among those of all."""
    stops = accumulate(prod(end.shape) for end in ends)
    for end, stop in zip(ends, stops, strict=True):
        yield end, slice(stop - prod(end.shape), stop)


def _chunk(linear: LinearMap, survey: Survey) -> int:
    """How many unit vectors one pass takes."""
    sizes = [prod(end.shape) * end.dtype.itemsize for end in linear.sources]
    most = min(_MOST_FOR_ONE / max(survey.largest, *sizes, 1), _MOST_FOR_ALL / (survey.total + 1))
    return 1 if survey.is_opaque else min(int(most), _count(linear.sources))


def _images(linear: LinearMap, chunk: int, create_graph: bool, axis: int) -> list[Tensor]:
    """For each target, the images of all unit vectors along a first or a last axis, in C order."""
    count = _count(linear.sources)
    if chunk > 1:
        try:
            parts = [
                _batch_of_images(linear, start, min(chunk, count - start), create_graph)
                for start in range(0, count, chunk)
            ]
            return [_joined(each, axis) for each in zip(*parts, strict=True)]
        except MissingKernelError:  # a bare backend may have no more than the loop needs
            pass
    if not count:
        return [ops.core.moveaxis(end.or_zeros(None, 0), 0, axis) for end in linear.targets]
    images = (_image(linear, number, create_graph) for number in range(count))
    return [ops.core.stack(each, axis) for each in zip(*images, strict=True)]


def _joined(parts: tuple[Tensor, ...], axis: int) -> Any:
    whole = parts[0] if len(parts) == 1 else ops.core.concat(parts)
    whole = ops.core.moveaxis(whole, 0, axis)
    return ops.core.ravel(whole).reshape(whole.shape)


def _image(linear: LinearMap, number: int, create_graph: bool) -> list[Tensor]:
    seeds: list[Tensor | None] = []
    for end, places in _with_places(linear.sources):
        seeds.append(end.or_zeros(None) if places.start <= number < places.stop else None)
        if (seed := seeds[-1]) is not None:
            seed[tuple(map(int, np.unravel_index(number - places.start, end.shape)))] = 1
    return list(map(End.or_zeros, linear.targets, linear(seeds, create_graph)))


def _batch_of_images(linear: LinearMap, start: int, count: int, create_graph: bool) -> list[Tensor]:
    level = batched.Level(count, nodes_so_far(), lambda: ("jacobian", "its seeds"), is_quiet=True)

    def seed(end: End, places: slice) -> Tensor | None:
        if max(places.start, start) >= min(places.stop, start + count):
            return None
        shift = start - places.start
        units = ops.core.eye(count, prod(end.shape), shift, end.dtype, device=end.device)
        return batched.batched(units.reshape((count, *end.shape)), level)

    def values(end: End, image: Tensor | None) -> Any:
        if image is None:
            return end.or_zeros(None, count)
        if batched.level_of(image) is level:
            return batched.examples_of(image)
        return ops.core.copy(batched.absorbed(image, (level,)))

    def run() -> list[Tensor]:
        images = linear([seed(*pair) for pair in _with_places(linear.sources)], create_graph)
        return list(map(values, linear.targets, images))

    found: list[Tensor] = level.during(run)
    return found

"""Einstein summation, as a chain of views, sums and matrix products that is planned once."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import combinations
from math import prod
from operator import index
from typing import Any, Literal, NamedTuple

import numpy as np

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import Function, composite, core
from tdispatch.operators._operands import as_tensors
from tdispatch.operators._rules import Shape

_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

# An axis is labelled by its letter. Those under an ellipsis count back from its end: "-2", "-1".
Labels = list[str]
# Operators to apply to a tensor in turn, each with its further arguments.
Steps = list[tuple[Function, tuple[Any, ...]]]


class _Product(NamedTuple):
    """Takes two terms off the list, and appends their product."""

    left: int
    right: int
    multiply: Function
    left_steps: Steps
    right_steps: Steps


class _Term:
    """An operand or a partial result while planning: its axes, and the steps still to be taken."""

    def __init__(self, labels: Labels, shape: Sequence[int]) -> None:
        self.labels, self.shape = labels, tuple(shape)
        self.steps: Steps = []

    def reshape(self, shape: Iterable[int]) -> None:
        shape, old = tuple(shape), self.shape
        if shape != old:
            self.steps.append((core.reshape, (shape,)))
        self.shape = shape

    def arrange(self, labels: Labels) -> None:
        if labels != self.labels:
            self.steps.append((core.permute_dims, (tuple(map(self.labels.index, labels)),)))
            self._select(labels)

    def take_diagonals(self) -> None:
        for label in dict.fromkeys(self.labels):
            while self.labels.count(label) > 1:
                pair = [axis for axis, other in enumerate(self.labels) if other == label][:2]
                self.steps.append((core.diagonal, (0, *pair)))
                order = [axis for axis in range(len(self.labels)) if axis not in pair] + pair[:1]
                self.labels = [self.labels[axis] for axis in order]
                self.shape = tuple(self.shape[axis] for axis in order)

    def drop_stretched(self, sizes: dict[str, int]) -> None:
        """An axis of size 1 that is broadcast may as well not be there."""
        pairs = zip(self.labels, self.shape, strict=True)
        self.labels = [label for label, size in pairs if size == sizes[label]]
        self.reshape(sizes[label] for label in self.labels)

    def sum_all_but(self, needed: set[str], dtype: np.dtype[Any]) -> None:
        axes = tuple(axis for axis, label in enumerate(self.labels) if label not in needed)
        if axes:
            self.steps.append((core.sum, (axes, dtype)))
            self._select([label for label in self.labels if label in needed])

    def _select(self, labels: Labels) -> None:
        self.shape = tuple(self.shape[self.labels.index(label)] for label in labels)
        self.labels = labels


def _wrong(subscripts: str, problem: str) -> ValueError:
    return ValueError(f"core::einsum: in {subscripts!r}, {problem}")


def _labels(subscripts: str, term: str, unnamed: int) -> Labels:
    """`unnamed` is the number of axes that an ellipsis would stand for."""
    head, ellipsis, tail = (part.replace(" ", "") for part in term.partition("..."))
    for character in head + tail:
        if character not in _LETTERS:
            raise _wrong(subscripts, f"{character!r} is neither a letter nor part of one '...'")
    return [*head, *map(str, range(-unnamed, 0) if ellipsis else ()), *tail]


def _parse(subscripts: str, shapes: Sequence[Shape]) -> tuple[list[Labels], Labels]:
    """The labels of each operand, and of the result."""
    left, arrow, right = subscripts.partition("->")
    terms = left.split(",")
    if len(terms) != len(shapes):
        raise _wrong(subscripts, f"{len(terms)} operands are named, but {len(shapes)} came")
    inputs, unnamed = [], 0
    for position, (term, shape) in enumerate(zip(terms, shapes, strict=True)):
        extra = len(shape) - len(_labels(subscripts, term, 0))
        inputs.append(_labels(subscripts, term, extra))
        unnamed = max(unnamed, extra)
        if len(inputs[-1]) != len(shape):
            raise _wrong(subscripts, f"{term!r} does not fit operand {position}, of shape {shape}")
    counts = Counter(label for labels in inputs for label in labels)
    if not arrow:
        right = "..." + "".join(letter for letter in _LETTERS if counts[letter] == 1)
    output = _labels(subscripts, right, unnamed)
    if unnamed and "..." not in right:
        raise _wrong(subscripts, "the output needs '...' for the axes that have no letter")
    for label in output:
        if label not in counts or output.count(label) > 1:
            fault = "twice" if label in counts else "but no operand does"
            raise _wrong(subscripts, f"the output has {label!r} {fault}")
    return inputs, output


def _sizes(subscripts: str, inputs: list[Labels], shapes: Sequence[Shape]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for labels, shape in zip(inputs, shapes, strict=True):
        for label, size in zip(labels, shape, strict=True):
            known = sizes.get(label, 1)
            if size != shape[labels.index(label)] or (size != known and 1 not in (size, known)):
                name = label if label in _LETTERS else "..."
                listed = " and ".join(map(str, shapes))
                raise _wrong(subscripts, f"the sizes for {name!r} disagree in shapes {listed}")
            sizes[label] = known if size == 1 else size
    return sizes


def _needed(terms: list[_Term], output: Labels, *without: int) -> set[str]:
    return set(output).union(*(term.labels for i, term in enumerate(terms) if i not in without))


def _cheapest_pair(terms: list[_Term], output: Labels, sizes: dict[str, int]) -> tuple[int, int]:
    """Greedily: the smallest product, and then the least work."""

    def cost(pair: tuple[int, int]) -> tuple[int, int]:
        labels = {label for i in pair for label in terms[i].labels}
        kept = labels & _needed(terms, output, *pair)
        return prod(sizes[label] for label in kept), prod(sizes[label] for label in labels)

    return min(combinations(range(len(terms)), 2), key=cost)


def _multiply(
    left: _Term, right: _Term, needed: set[str], sizes: dict[str, int], is_real: bool
) -> tuple[Function, _Term]:
    """Lays out both terms for the operator that multiplies them."""

    def shape(labels: Labels) -> list[int]:
        return [sizes[label] for label in labels]

    def folded(labels: Labels) -> list[int]:
        return [prod(shape(labels))] if labels or batch else []

    batch = [label for label in left.labels if label in right.labels and label in needed]
    inner = [label for label in left.labels if label not in needed]
    rows = [label for label in left.labels if label not in right.labels]
    columns = [label for label in right.labels if label not in left.labels]
    labels = batch + rows + columns
    left.arrange(batch + rows + inner)
    right.arrange(batch + inner + columns)
    if not inner:
        left.reshape(shape(batch + rows) + [1] * len(columns))
        right.reshape(shape(batch) + [1] * len(rows) + shape(columns))
        return core.multiply, _Term(labels, shape(labels))
    if is_real and not rows and not columns:  # vecdot would conjugate
        for term in (left, right):
            term.reshape(shape(batch) + folded(inner))
        return core.vecdot, _Term(labels, shape(labels))
    left.reshape(shape(batch) + folded(rows) + folded(inner))
    right.reshape(shape(batch) + folded(inner) + folded(columns))
    product = _Term(labels, shape(batch) + folded(rows) + folded(columns))
    product.reshape(shape(labels))
    return core.matmul, product


@lru_cache(maxsize=512)
def _plan(subscripts: str, *operands: tuple[Shape, np.dtype[Any]]) -> tuple[list[_Product], Steps]:
    """The products to take, and the steps from the last of them to the result."""
    shapes = [shape for shape, _ in operands]
    inputs, output = _parse(subscripts, shapes)
    sizes = _sizes(subscripts, inputs, shapes)
    dtype = np.result_type(*(own for _, own in operands))
    terms = list(map(_Term, inputs, shapes))
    for term, (_, own) in zip(terms, operands, strict=True):
        term.take_diagonals()
        term.drop_stretched(sizes)
        if own != dtype:
            term.steps.append((core.cast, (dtype,)))
    for position, term in enumerate(terms):
        term.sum_all_but(_needed(terms, output, position), dtype)
    products = []
    while len(terms) > 1:
        first, second = _cheapest_pair(terms, output, sizes)
        right, left = terms.pop(second), terms.pop(first)
        multiply, product = _multiply(left, right, _needed(terms, output), sizes, dtype.kind != "c")
        products.append(_Product(first, second, multiply, left.steps, right.steps))
        terms.append(product)
    terms[0].arrange(output)
    if not products and not terms[0].steps:  # NumPy gives a view, but copies one element
        terms[0].steps.append((core.getitem, (...,)) if output else (core.copy, ()))
    return products, terms[0].steps


@composite("einsum(str subscripts, Tensor(a)[] operands) -> Tensor(a)")
def _einsum(subscripts: str, operands: list[Tensor]) -> Tensor:
    """`tdispatch.einsum`, with its operands in a list."""
    products, last_steps = _plan(subscripts, *[(x.shape, x.dtype) for x in operands])
    for first, second, multiply, left_steps, right_steps in products:
        right, left = operands.pop(second), operands.pop(first)
        for step, arguments in left_steps:
            left = step(left, *arguments)
        for step, arguments in right_steps:
            right = step(right, *arguments)
        operands.append(multiply(left, right))
    (result,) = operands
    for step, arguments in last_steps:
        result = step(result, *arguments)
    return result


def _spelled(sublist: Iterable[Any]) -> str:
    def spell(label: Any) -> str:
        if label is ...:
            return "..."
        if not 0 <= index(label) < len(_LETTERS):
            raise ValueError(f"core::einsum: a subscript is from 0 to 51, got {label}")
        return _LETTERS[index(label)]

    try:
        return "".join(map(spell, sublist))
    except TypeError:
        raise TypeError(
            "core::einsum takes a string and then the operands, or else each operand followed by "
            f"a list of ints and `...`. Got {type(sublist).__name__} in place of such a list"
        ) from None


Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]


def _cast(x: Any, dtype: Any, casting: Casting) -> Any:
    (x,) = as_tensors([x])
    if not np.can_cast(x.dtype, dtype, casting):
        raise TypeError(
            f"core::einsum can't cast {x.dtype} to {np.dtype(dtype)} with casting={casting!r}"
        )
    return core.astype(x, dtype, copy=False)


def einsum(
    *operands: Any,
    out: Tensor | None = None,
    dtype: Any = None,
    casting: Casting = "safe",
    optimize: object = False,
) -> Tensor:
    """NumPy's einsum: `einsum("ij,jk->ik", a, b)`, or `einsum(a, [0, 1], b, [1, 2], [0, 2])`.

    Whatever `optimize` is, the operands are multiplied in pairs, in a greedy order.
    """
    if len(operands) < 2:
        raise ValueError("core::einsum needs subscripts and at least one operand")
    if isinstance(operands[0], str):
        subscripts, tensors = operands[0], operands[1:]
    else:
        subscripts, tensors = ",".join(map(_spelled, operands[1::2])), operands[:-1:2]
        if len(operands) % 2:
            subscripts += f"->{_spelled(operands[-1])}"
    if out is not None and not isinstance(out, Tensor):
        raise TypeError(f"core::einsum: out must be a Tensor, got {type(out).__name__}")
    if dtype is None and out is not None:
        dtype = np.result_type(out.dtype, *(getattr(x, "dtype", x) for x in tensors))
    if dtype is not None:
        tensors = tuple(_cast(x, dtype, casting) for x in tensors)
    result: Tensor = _einsum(subscripts, tensors)
    if out is None:
        return result
    if out.shape != result.shape:
        raise ValueError(f"core::einsum: out has shape {out.shape}, and the result {result.shape}")
    out[...] = _cast(result, out.dtype, casting)
    return out

"""Each sample of each built-in under the transforms: against a loop, and by finite differences."""

import os
import warnings
from itertools import product

import numpy as np
import pytest
from backends.libraries import immutable, strict
from walks import portable_names, walked_names

import tdispatch as td
from tdispatch.library import registry
from tdispatch.library.trees import leaves_of, map_leaves
from tdispatch.testing.cases import case_for
from tdispatch.testing.draws import Draw
from tdispatch.testing.outcomes import REFUSALS, assert_same, to_numpy

SEEDS = int(os.environ.get("TDISPATCH_TEST_SEEDS", 3))
# What each of these gives has a shape that depends on the values, or is no tensor.
UNBATCHED = {
    *("nonzero", "unique_all", "unique_counts", "unique_inverse", "unique_values"),
    "allclose",
}
# These read an argument that is no Tensor in their schema, or a mask.
READ_SOME = {"masked_gather", "masked_scatter_", "repeat", "pad"}
NAMES = [name for name in walked_names() if name not in UNBATCHED]


class Sample:
    """A call as a function of its arrays. It returns its results, and the arrays after it."""

    def __init__(self, name, draw, device="cpu"):
        self.case, self.draw, self.device = case_for(name), draw, device
        with warnings.catch_warnings(action="ignore"):
            self.call = tuple(self.case.sample(draw))
        self.arrays = [x for x in leaves_of(self.call) if isinstance(x, np.ndarray)]

    def __call__(self, *tensors):
        each = iter([td.asarray(x, copy=True) if self.writes else x for x in tensors])
        args, kwargs = map_leaves(
            lambda x: next(each) if isinstance(x, np.ndarray) else x, self.call
        )
        if self.draw.smooth and self.case.prepare:
            args = self.case.prepare(td, *args)
        result = self.case.op(*args, **kwargs)
        if self.case.invariant:
            result = self.case.invariant(td, result)
        result = td.zeros_like(result) if self.case.unset else result
        return [x for x in leaves_of([result, args[:1] * self.writes]) if isinstance(x, td.Tensor)]

    @property
    def writes(self):
        return self.case.name.endswith("_") or self.case.name == "setitem"

    def example(self, array, number):
        """Other values that are as valid: symmetric, sorted and in bounds where these are."""
        keeps_order = self.case.name.startswith(("linalg", "searchsorted"))
        array = array if keeps_order else np.roll(array, number)
        with np.errstate(all="ignore"):
            scaled = array * (1 - number / 32) if array.dtype.kind in "fc" else array
        return np.asarray(scaled, array.dtype)

    def batch(self, array, size, axis, step=1):
        stack = np.empty((size, *array.shape), array.dtype)
        for number in range(size):
            stack[number] = self.example(array, number * step)
        return np.moveaxis(stack, 0, axis).copy()

    def tensors(self, arrays):
        return [td.asarray(x, device=self.device) for x in arrays]

    def choices_of_axes(self):
        """Each array batched or not, on an axis of any place."""
        for chosen in list(product((True, False), repeat=len(self.arrays)))[:-1][:7]:
            yield [
                self.draw.integer(-x.ndim - 1, x.ndim) if is_batched else None
                for x, is_batched in zip(self.arrays, chosen, strict=True)
            ]

    def batches(self, axes, size):
        pairs = zip(self.arrays, axes, strict=True)
        return self.tensors(x if axis is None else self.batch(x, size, axis) for x, axis in pairs)


def looped(f, in_axes):
    def loop(*args):
        pairs = list(zip(args, in_axes, strict=True))
        size = next(x.shape[axis] for x, axis in pairs if axis is not None)
        results = [
            f(*(x if axis is None else td.moveaxis(x, axis, 0)[i, ...] for x, axis in pairs))
            for i in range(size)
        ]
        return [td.stack(each) for each in zip(*results, strict=True)]

    return loop


def agrees(name, mapped, loop, args):
    """Whether there were results to compare. If the loop raises, so does the mapped call."""
    with warnings.catch_warnings(action="ignore"):
        warnings.simplefilter("error", td.VmapWarning)
        try:
            expected = loop(*args)
        except (*REFUSALS, td.AutogradError, td.MissingKernelError) as error:
            kind = next(k for k in (*REFUSALS, type(error)) if isinstance(error, k))
            with pytest.raises((kind, td.VmapError) if name in READ_SOME else kind):
                mapped(*args)
            return False
        try:
            found = mapped(*args)
        except td.VmapError:
            if name in READ_SOME:
                return False
            raise
    assert_same(found, expected)
    return True


def samples(name, dtypes, seeds=SEEDS, **options):
    device = options.pop("device", "cpu")
    for dtype, seed in product(dtypes, range(seeds)):
        yield Sample(name, Draw(name, seed, dtype, **options), device)


def differentiable(name, dtypes=("float64", "complex128"), seeds=SEEDS, **options):
    """Samples, each with a real function of its inexact arrays that weighs every result."""
    for sample in samples(name, dtypes, seeds, smooth=True, **options):
        argnums = tuple(i for i, x in enumerate(sample.arrays) if x.dtype.kind in "fc")

        def loss(*tensors, sample=sample):
            total = td.zeros((), device=sample.device)
            for x in sample(*tensors):
                if x.dtype.kind in "fc":
                    weights = np.cos(np.arange(x.size).reshape(x.shape))
                    terms = td.sin(abs(x + 0.37)) * td.asarray(weights, device=x.device)
                    total = total + terms.sum().to_device(sample.device)
            return total

        if argnums and not any(x.dtype.itemsize < 8 for x in sample.arrays if x.dtype.kind == "f"):
            yield sample, argnums, loss


def has_floats(name):
    return next(differentiable(name, seeds=8), None) is not None


def test_every_built_in_that_takes_a_tensor_has_a_rule():
    def takes_tensor(op):
        return any(argument.type.base == "Tensor" for argument in op.schema.arguments)

    ops = [op for op in registry.all_operators() if op.name.startswith("core::")]
    origins = {op.name: op.table()["td.vmap"].origin for op in ops if takes_tensor(op)}
    assert len(origins) > 300
    assert [name for name, origin in origins.items() if origin == "fallback"] == []


@pytest.mark.parametrize("name", sorted(UNBATCHED))
def test_a_shape_or_a_number_that_depends_on_the_examples_is_refused(name):
    op = case_for(name).op
    with pytest.raises(td.VmapError, match="where"):
        td.vmap(lambda x: op(*[x] * (1 + (name == "allclose"))))(td.eye(3))


@pytest.mark.parametrize("name", NAMES)
def test_a_built_in_gives_what_a_loop_gives(name):
    compared, seen = 0, 0
    for sample in samples(name, ("bool", "int16", "float32", "float64", "complex128")):
        for axes in sample.choices_of_axes():
            args = sample.batches(axes, sample.draw.integer(1, 3))
            compared += agrees(name, td.vmap(sample, axes), looped(sample, axes), args)
            seen += 1
    assert compared or not seen or name == "masked_gather"


@pytest.mark.parametrize("name", NAMES)
def test_a_built_in_gives_what_nested_loops_give(name):
    for sample in samples(name, ("int64", "float64")):
        for inner in sample.choices_of_axes():
            outer = sample.draw.choice(list(sample.choices_of_axes()))
            outer = [None if axis is None else 0 for axis in outer]
            pairs = zip(sample.arrays, inner, outer, strict=True)
            args = []
            for array, axis, other in pairs:
                each = [sample.example(array, 3 * i) for i in range(1 if other is None else 2)]
                each = [x if axis is None else sample.batch(x, 3, axis) for x in each]
                args.append(each[0] if other is None else np.stack(each))
            mapped = td.vmap(td.vmap(sample, inner), outer)
            agrees(name, mapped, looped(looped(sample, inner), outer), sample.tensors(args))


@pytest.mark.parametrize("name", NAMES)
def test_a_built_in_takes_a_batch_of_no_examples(name):
    for sample in samples(name, ("float64",), smooth=True):
        axes = [0] * len(sample.arrays)
        if axes and name not in READ_SOME:

            def loop(*_, sample=sample, axes=axes):
                return [x[:0] for x in looped(sample, axes)(*sample.batches(axes, 1))]

            agrees(name, td.vmap(sample), loop, sample.batches(axes, 0))


@pytest.mark.parametrize("name", [name for name in NAMES if has_floats(name)])
def test_gradients_under_vmap_and_through_it_are_a_loops(name):
    for sample, argnums, loss in differentiable(name):
        gradient = td.grad(loss, argnums)
        for axes in sample.choices_of_axes():
            args = sample.batches(axes, 2)
            agrees(name, td.vmap(gradient, axes), looped(gradient, axes), args)

            def through(mapping, axes=axes, loss=loss, argnums=argnums):
                mapped = mapping(lambda *xs: [loss(*xs)], axes)
                return td.grad(lambda *xs: (mapped(*xs)[0] ** 2).sum(), argnums)

            agrees(name, through(td.vmap), through(looped), args)


@pytest.mark.parametrize("name", [name for name in walked_names() if has_floats(name)])
def test_a_tangent_is_the_finite_difference_and_backward_takes_batched_seeds(name):
    for sample, argnums, loss in differentiable(name):
        tensors = sample.tensors(sample.arrays)

        def f(*floats, loss=loss, argnums=argnums, tensors=tensors):
            given = dict(zip(argnums, floats, strict=True))
            return loss(*(given.get(i, x) for i, x in enumerate(tensors)))

        primals = [tensors[i] for i in argnums]
        steps = [td.asarray(sample.draw.array(x.shape, x.dtype, low=-1, high=1)) for x in primals]

        def at(scale, primals=primals, steps=steps, f=f):
            return f(*(x + scale * step for x, step in zip(primals, steps, strict=True))).item()

        with warnings.catch_warnings(action="ignore"):
            try:
                _, pullback = td.vjp(f, *primals)
                pullback(1.0)
            except (*REFUSALS, td.AutogradError):
                continue
            _, tangent = td.jvp(f, primals, steps)
            difference = (at(1e-6) - at(-1e-6)) / 2e-6
        if np.isfinite(difference) and not sample.case.reads_values:
            assert tangent.item() == pytest.approx(difference, rel=1e-4, abs=1e-4)

        def push(*steps, f=f, primals=primals):
            return [td.jvp(f, primals, steps)[1]]

        stacks = [td.stack([step, 1 - step]) for step in steps]
        assert agrees(name, td.vmap(push), looped(push, [0] * len(steps)), stacks)
        assert agrees(name, td.vmap(pullback), looped(pullback, [0]), [td.asarray([1.0, -2.0])])


@pytest.mark.parametrize("name", [name for name in walked_names() if has_floats(name)])
def test_a_checkpoint_gives_the_plain_gradient_to_the_bit(name):
    for sample, argnums, loss in differentiable(name):
        tensors = sample.tensors(sample.arrays)

        def f(*xs, loss=loss, argnums=argnums):
            return loss(*(x * 1 if i in argnums else x for i, x in enumerate(xs)))

        with warnings.catch_warnings(action="ignore"):
            try:
                expected = td.value_and_grad(f, argnums)(*tensors)
            except (*REFUSALS, td.AutogradError):
                continue
            found = td.value_and_grad(td.checkpoint(f), argnums)(*tensors)
        assert_same(map_leaves(to_numpy, found), map_leaves(to_numpy, expected), exact=True)


@pytest.mark.parametrize("backend", [strict, immutable])
def test_every_built_in_and_its_gradient_is_mapped_on_another_backend(backend):
    compared = 0
    with backend():
        for name in [name for name in portable_names() if name in NAMES]:
            for sample, argnums, loss in differentiable(name, ("float64",), 1, device="toy"):
                axes = sample.draw.choice(list(sample.choices_of_axes()))
                both = td.value_and_grad(td.checkpoint(loss), argnums)

                def f(*xs, both=both):
                    return leaves_of(both(*xs))

                compared += agrees(name, td.vmap(f, axes), looped(f, axes), sample.batches(axes, 2))
    assert compared > 120

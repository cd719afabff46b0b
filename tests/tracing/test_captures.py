"""What a function captures is never stale."""

import collections
import contextvars
import ctypes
import dataclasses
import functools
import itertools
import random
import threading
import types
import weakref
from concurrent.futures import ThreadPoolExecutor
from configparser import ConfigParser

import numpy as np
import pytest
import scipy.interpolate
from replays import bits, replayed, warmed

import tdispatch as td
from tdispatch.tracing import limits

RATE = 2.0


def by_rate(x):
    return x * RATE


def assert_follows(function, change, x):
    """After `change`, no call gives the old result, and replays go on."""
    jitted = warmed(function, x)
    before = bits(function(x))
    change()
    assert bits(function(x)) != before
    for _ in range(3):
        assert bits(jitted(x)) == bits(function(x))
    replayed(jitted, x)


def refused(function, *args, match):
    """It is right in every call, and says once why it is not replayed."""
    jitted = td.jit(function)
    with pytest.warns(td.JitWarning, match=match) as caught:
        results = [jitted(*args) for _ in range(40)]
    assert len(caught) == 1
    assert jitted.replays == 0
    return results


def test_a_global_of_a_function_that_is_called(x, monkeypatch):
    assert_follows(lambda x: by_rate(x) + 1, lambda: monkeypatch.setitem(globals(), "RATE", 3.0), x)


def test_a_function_that_is_replaced(x, monkeypatch):
    assert_follows(lambda x: by_rate(x), lambda: monkeypatch.setitem(globals(), "by_rate", abs), x)


@pytest.mark.parametrize(("old", "new"), [(0.0, -0.0), (1, 1.0), ((1,), (1.0,)), (True, 1)])
def test_a_number_is_guarded_by_its_type_and_bits(old, new, x):
    def change():
        nonlocal old
        old = new

    assert_follows(lambda x: td.asarray(old), change, x)


def test_a_nan_matches_itself(x):
    box = [float("nan")]
    jitted = warmed(lambda x: x + box[0], x)
    box[0] = float("nan")
    replayed(jitted, x)


class Base:
    shift = 1.0

    def scaled(self, x):
        return x * self.inner.weights["w"][0] + self.shift + self.doubled

    @property
    def doubled(self):
        return 2 * self.half


class Model(Base):
    def __init__(self):
        self.inner, self.half, self.losses = types.SimpleNamespace(weights={"w": [2.0]}), 0.5, []

    def __call__(self, x):
        self.losses.append(0)
        return super().scaled(x)


@pytest.mark.parametrize(
    "change",
    [
        lambda model, _: model.inner.weights["w"].__setitem__(0, 3.0),
        lambda model, _: model.inner.weights.update(w=[td.asarray(4.0)]),
        lambda model, _: setattr(model, "inner", types.SimpleNamespace(weights={"w": [5.0]})),
        lambda model, _: setattr(model, "half", 7.0),
        lambda model, _: setattr(model, "shift", 7.0),
        lambda _, patch: patch.setattr(Base, "shift", 7.0),
        lambda _, patch: patch.setattr(Model, "shift", 7.0, raising=False),
        lambda _, patch: patch.setattr(Base, "scaled", lambda self, x: -x),
    ],
)
@pytest.mark.parametrize("reach", [lambda m: m, lambda m: m.__call__, lambda m: lambda x: m(x)])
def test_an_object_to_any_depth(reach, change, x, monkeypatch):
    model = Model()
    assert_follows(reach(model), lambda: change(model, monkeypatch), x)


@dataclasses.dataclass(slots=True)
class Slotted:
    rate: float


def test_every_other_kind_of_holder(x):
    slotted, variable, local = (
        Slotted(1.0),
        contextvars.ContextVar("v", default=1),
        threading.local(),
    )
    queue, members, raw, user = (
        collections.deque([1.0]),
        {1},
        bytearray(b"\1"),
        collections.UserDict(a=1),
    )
    module, target, settings = types.ModuleType("mine"), Model(), {"k": 1.0}
    local.rate = module.rate = 1.0
    weak = weakref.ref(target)

    def with_default(x, options=settings, *, more=queue):
        return x * options["k"] * len(more)

    name = "".join(["ha", "lf"])
    for function, change in [
        (lambda x: x * slotted.rate, lambda: setattr(slotted, "rate", 2.0)),
        (lambda x: x * variable.get(), lambda: variable.set(2)),
        (lambda x: x * local.rate, lambda: setattr(local, "rate", 2.0)),
        (lambda x: x * module.rate, lambda: setattr(module, "rate", 2.0)),
        (lambda x: x * sum(queue), lambda: queue.append(2.0)),
        (lambda x: x * len(members), lambda: members.add(2)),
        (lambda x: x * raw[0], lambda: raw.__setitem__(0, 2)),
        (lambda x: x * user["a"], lambda: user.update(a=2)),
        (lambda x: x * weak().half, lambda: setattr(target, "half", 2.0)),
        (lambda x: x * getattr(target, name), lambda: setattr(target, "half", 3.0)),
        (lambda x: x * hasattr(target, "late"), lambda: setattr(target, "late", 3.0)),
        (with_default, lambda: settings.update(k=2.0)),
        (with_default, lambda: queue.append(2.0)),
        (functools.partial(with_default, options=settings), lambda: settings.update(k=3.0)),
        (td.no_grad()(with_default), lambda: settings.update(k=4.0)),
        (td.jit(with_default), lambda: settings.update(k=5.0)),
    ]:
        assert_follows(function, change, x)


def test_a_tensors_memory_is_read_afresh_with_no_new_program(x):
    weights = {"w": td.asarray([1.0, 2.0, 3.0])}
    jitted = warmed(lambda x: x * weights["w"][::-1], x)
    weights["w"] += 1
    assert replayed(jitted, x).tolist() == [4, 6, 6]
    weights["w"] = td.asarray([0.0, 1.0, 0.0])
    assert replayed(jitted, x).tolist() == [0, 2, 0]


def test_an_ndarray_is_guarded_by_its_bytes(x):
    grid = np.arange(6.0)[::2]
    assert_follows(lambda x: x * np.cos(grid) + grid, lambda: grid.__setitem__(1, 9), x)


def test_a_parameters_gradient_is_an_input_too(leaf):
    def descend():
        with td.no_grad():
            leaf.__isub__(0.5 * leaf.grad)

    leaf.grad = td.zeros(3)
    jitted = warmed(descend)
    (leaf * leaf).sum().backward()
    replayed(jitted)
    assert leaf.tolist() == [0, 0, 0]


def test_a_method_sees_its_own_instance(x):
    class Scale:
        def __init__(self, factor):
            self.factor = td.asarray(factor)

        @td.jit(strict=True)
        def apply(self, x):
            return x * self.factor

    scales = [Scale(2.0), Scale(3.0)]
    assert [scale.apply(x)[0].item() for scale in scales * 4] == [2, 3] * 4
    assert Scale.apply.replays == 4
    assert len(scales[0].apply.program(x).steps) == 1


def test_a_derivatives_own_captures_are_guarded(define, x):
    slope = [2.0]
    op = define("twice(Tensor x) -> Tensor", lambda x: x * 2)
    td.library.register_derivative(op, x=lambda grad: grad * slope[0])
    assert_follows(td.grad(lambda x: op(x).sum()), lambda: slope.__setitem__(0, 3.0), x)


def test_a_functions_backward_is_searched(x):
    class Flipped(td.autograd.Function):
        slope = -1.0

        @staticmethod
        def forward(ctx, x):
            return x.copy()

        @staticmethod
        def backward(ctx, grad):
            return grad * Flipped.slope

    function = td.grad(lambda x: Flipped.apply(x).sum())
    assert_follows(function, lambda: setattr(Flipped, "slope", 5.0), x)


def test_only_real_runs_append(x):
    log = []
    jitted = warmed(lambda x, t: log.append(2 * t) or x * t, x, 1.5)
    replayed(jitted, x, 2.5)
    assert bits(log) == bits([3.0, 3.0])


@pytest.mark.parametrize("kind", [td.asarray, np.array])
def test_memory_with_no_path_is_never_replayed(kind, x):
    hidden = functools.cache(lambda: kind([1.0, 1.0, 1.0]))
    refused(lambda x: x * hidden(), x, match="neither an argument's nor reached")


def test_a_counter_counts_every_call(x):
    count = 0

    def counting(x):
        nonlocal count
        count += 1
        return x

    refused(counting, x, match="it changes count")
    assert count == 40


def test_an_attribute_that_is_set_is_set_in_every_call(x):
    model = types.SimpleNamespace(state=td.zeros(3), time=0.0)

    def advance(x, dt):
        model.state, model.time = model.state + x, model.time + dt

    refused(advance, x, 0.5, match=r"it changes model\.")
    assert bits([model.state, model.time]) == bits([40 * x, 20.0])


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.random.default_rng(0).random,
        lambda: np.random.RandomState(0).random,
        lambda: random.Random(0).random,
        lambda: random.SystemRandom().random,
        lambda: lambda: np.random.random(),
        lambda: lambda: random.random(),
    ],
)
def test_a_coin_that_falls_the_same_way_is_still_a_draw(make, x):
    draw = make()
    refused(lambda x: x if draw() < 2 else -x, x, match="draws random numbers")


def test_a_class_may_have_no_name_for_its_module(x):
    """Nor has that of the functions which Cython 3.1 compiles, as in NumPy 2.3."""
    options = type("Options", (), {"__module__": None})()
    jitted = warmed(lambda x: x * 2 if options else x, x)
    assert bits(replayed(jitted, x)) == bits(x * 2)


def test_an_iterator_goes_on(x):
    items = iter([1.0] * 39 + [2.0])
    assert refused(lambda x: x * next(items), x, match="iterator items")[-1][0] == 2


def test_what_changes_beyond_the_search_never_gives_two_equal_runs(x):
    import time

    refused(lambda x: x * time.perf_counter_ns(), x, match="keep taking other steps")


def test_work_in_other_threads_is_not_replayed(x):
    with ThreadPoolExecutor(1) as pool:
        refused(lambda x: x * pool.submit(x[0].item).result(), x, match="other threads")


def test_too_much_to_search_is_refused(x, monkeypatch):
    monkeypatch.setattr(limits, "PLACES", 50)
    rows = [[1.0] for _ in range(100)]
    refused(lambda x: x * rows[0][0], x, match="reaches more than")


def test_numpys_writes_to_a_captured_array_are_not_lost(x):
    unit = np.zeros(3)

    def components(x):
        found = []
        for i in range(3):
            unit[i] = 1
            found.append(x @ unit)
            unit[i] = 0
        return td.stack(found)

    assert refused(components, x, match="NumPy writes")[-1].tolist() == [1, 2, 3]


def test_numpy_sees_what_an_operator_wrote_to_a_captured_array(x):
    scratch = np.zeros(3)
    jitted = warmed(lambda x: td.multiply(x, 2, out=scratch) is None or scratch.sum(), x)
    assert jitted(2 * x) == 24


def test_a_named_tuples_methods_are_searched(x):
    settings = {"g": 9.81}

    class Body(collections.namedtuple("Body", "mass")):
        def weight(self):
            return self.mass * settings["g"]

    jitted = warmed(lambda body, x: x * body.weight(), Body(1.0), x)
    settings["g"] = 2.0
    assert jitted(Body(1.0), x).tolist() == [2, 4, 6]


def test_a_value_that_changes_between_all_calls_is_named(x):
    settings = {"rate": 0.1, "epoch": 0}
    jitted = td.jit(lambda x: x * settings["rate"], strict=True)

    def train():
        for settings["epoch"] in range(20):
            jitted(x)

    with pytest.raises(td.JitError, match="settings keeps changing"):
        train()


@pytest.mark.parametrize(
    "take",
    [
        lambda items: lambda: sum(itertools.islice(items, 1)),
        lambda items: items.__next__,
        lambda items: functools.partial(next, items),
    ],
)
def test_an_iterator_is_seen_however_it_is_asked(take, x):
    draw = take(iter([1.0] * 39 + [2.0]))
    assert refused(lambda x: x * draw(), x, match="iterator")[-1][0] == 2


@dataclasses.dataclass
class Scaled:
    factor: float = 1.0

    def __post_init__(self):
        self.factor *= RATE


def test_what_a_librarys_object_or_a_special_method_reads(x, monkeypatch):
    table, flag, number = {"k": 1.0}, threading.Event(), ctypes.c_double(1)
    view, values, key, parser = (
        types.MappingProxyType(table),
        table.values(),
        Model(),
        ConfigParser(),
    )
    keyed, proxy, scaled = {key: 1}, weakref.proxy(key), Scaled()
    spline = scipy.interpolate.CubicSpline([0, 1, 2], [1, 2, 5])
    parser["s"] = {"k": "1"}

    def helper():
        return 1.0

    for function, change in [
        (lambda x: x * view["k"], lambda: table.update(k=2.0)),
        (lambda x: x * sum(values), lambda: table.update(k=3.0)),
        (lambda x: x * flag.is_set(), flag.set),
        (lambda x: x * number.value, lambda: setattr(number, "value", 2)),
        (lambda x: x * min(model.half for model in keyed), lambda: setattr(key, "half", 2.0)),
        (lambda x: x * proxy.half, lambda: setattr(key, "half", 3.0)),
        (lambda x: x * parser.getint("s", "k"), lambda: parser.set("s", "k", "2")),
        (lambda x: x * float(spline(0.5)), lambda: spline.c.__imul__(2)),
        (lambda x: x * helper(), lambda: setattr(helper, "__code__", (lambda: 2.0).__code__)),
        (
            lambda x: x * dataclasses.replace(scaled).factor,
            lambda: monkeypatch.setitem(globals(), "RATE", 3.0),
        ),
    ]:
        assert_follows(function, change, x)


def test_a_tensors_id_is_guarded_if_the_code_asks_for_one():
    first, second = td.ones(1), td.ones(1)
    rates = {id(first): 2.0, id(second): 3.0}
    assert warmed(lambda w: w * rates[id(w)], first)(second).item() == 3


@pytest.mark.parametrize(
    "function",
    [lambda x: x * (np.random.default_rng().random() < 2), lambda x: np.random.seed(0) or x],
)
def test_seeding_is_not_replayed(function, x):
    refused(function, x, match="random")


def test_a_huge_captured_array_is_refused_before_it_is_copied(x):
    huge = np.broadcast_to(1.0, (1 << 40,))
    refused(lambda x: x * huge[0], x, match="MiB")

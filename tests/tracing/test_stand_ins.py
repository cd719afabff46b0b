"""A float is an input: it has Python's meaning, and a new value makes no new program."""

import copy
import gc
import json
import math
import operator
import pickle

import numpy as np
import pytest
from replays import assert_replays, bits, drawn, outcome, replayed, warmed

import tdispatch as td

EDGES = [0.0, -0.0, 1.5, -2.0, 0.5, 2.0, -1.0, 1e308, 5e-324, math.inf, math.nan]
ARITHMETIC = [
    getattr(operator, n) for n in ("add", "sub", "mul", "truediv", "pow", "floordiv", "mod")
]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, s: x * s,
        lambda x, s: s - x,
        lambda x, s: x + (2 * s - 1) / 3 * -s + abs(s) ** 2 + s // 1 + s % 2,
        lambda x, s: x * np.exp(-s) * np.sqrt(abs(s)),
        lambda x, s: np.float64(2) * s * x,
        lambda x, s: np.multiply(s, x),
        lambda x, s: td.where(x > s, s, x),
        lambda x, s: td.maximum(x, s).clip(max=s + 1),
        lambda x, s: td.asarray([[s, 1], [x[0], 2 * s]]),
        lambda x, s: td.asarray(s, td.float32) + td.sin(s),
        lambda x, s: td.stack([x[0], s]),
        lambda x, s: td.full(2, s),
        lambda x, s: td.full_like(x, s),
        lambda x, s: x.__setitem__(slice(1, None), s) or x.__setitem__(0, -s),
        lambda x, s: x.__setitem__(td.asarray([0, 2]), s),
        lambda x, s: x.__imul__(s),
        lambda x, s: (x, s, {"next": s + 1}, isinstance(s, float)),
        td.value_and_grad(lambda x, s: td.sum(td.sin(s * x) / s)),
        td.value_and_grad(lambda x, s: td.sum(td.sin(s * x)), argnums=1),
    ],
)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("kind", [float, np.float64])
def test_a_new_value_is_replayed(function, dtype, kind):
    def make(seed):
        x, s = drawn((3,), None, dtype=dtype)(seed)
        return x, kind(s)

    assert_replays(function, make)


@pytest.mark.parametrize(
    "use",
    [
        *(math.exp, math.floor, math.isnan, int, float, complex, bool, round, str, repr, np.array),
        lambda s: f"{s:.2f}",
        lambda s: {0.5: 1}.get(s, 2),
        lambda s: s.is_integer(),
        lambda s: divmod(s, 2),
        lambda s: max(s, 0.7),
        lambda s: s == 2**60 + 1,
        lambda s: s * 1j,
        lambda s: np.ones(2, "float32") * s,
        lambda s: np.where([True], np.ones(1, "float32"), s),
        lambda s: np.array([s, 1.0]),
        lambda s: td.arange(0, 1, abs(s) + 0.25) if s == s else None,
        lambda s: td.asarray([2.0, 3.0], td.float32) ** s,
        lambda s: td.asarray([2.1, 3.3]) ** s,
        lambda s: td.zeros(2, td.int8).__setitem__(0, s),
        lambda s: td.asarray([s * np.float64(100), 1], td.int8),
        lambda s: pickle.loads(pickle.dumps(s)),
        copy.deepcopy,
        lambda s: type(s) is float,
        lambda s: json.dumps(s),
        lambda s: (np.float64(1) * s)[None],
    ],
)
def test_any_other_use_is_right_for_every_value(use):
    def function(_, s):
        result = use(s)
        return td.asarray(result) if isinstance(result, np.ndarray) else result

    jitted = td.jit(function)
    for value in [1.25, 1.25, 1.25, *EDGES]:
        assert outcome(jitted, td.zeros(1), value) == outcome(function, td.zeros(1), value)
    assert jitted.replays


@pytest.mark.parametrize("function", [*ARITHMETIC, operator.lt, operator.eq])
@pytest.mark.parametrize("kind", [float, np.float64])
def test_arithmetic_has_pythons_results_and_errors(function, kind):
    for a in EDGES:
        jitted = warmed(lambda a, b: function(a, b), kind(1.25), 3.0)
        jitted._strict = False
        for b in EDGES:
            assert outcome(jitted, kind(a), b) == outcome(function, kind(a), b)


def test_a_comparison_guards_its_answer_alone(x):
    jitted = warmed(lambda x, t: x * t if t > 0 else x, x, 1.0)
    assert replayed(jitted, x, 2.0).tolist() == [2, 4, 6]
    assert jitted(x, -2.0) is x


def test_a_gradient_for_floats_is_numpys_own_type():
    function = td.value_and_grad(lambda p, s: td.sum(td.sin(p) * s), argnums=(0, 1))
    jitted = warmed(function, [1.0, 2.0], 3.0)
    assert bits(replayed(jitted, [4.0, 5.0], 6.0)) == bits(function([4.0, 5.0], 6.0))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, s, more: (x * s, s + more[0], more),
        td.grad(lambda x, s, more: (td.sum(td.sin(x) * s / more[0]), s), has_aux=True),
        td.value_and_grad(lambda x, s, more: td.sum(x * s * more), argnums=(1, 2)),
    ],
)
def test_the_heap_is_not_searched_where_no_stand_in_was_stored(function, x, monkeypatch):
    monkeypatch.setattr(gc, "get_referrers", lambda *_: pytest.fail("it searched the heap"))
    assert warmed(function, x, 2.0, [3.0]).replays == 1


def test_no_stand_in_is_left_behind(x):
    class Log:
        pass

    log, items, table = Log(), [], {}

    def function(x, t):
        log.last, table["t"] = t, t + 1
        items.append((1, (t * 2,)))

    td.jit(function)(x, 1.0)
    assert json.dumps([log.last, table, items]) == '[1.0, {"t": 2.0}, [[1, [2.0]]]]'

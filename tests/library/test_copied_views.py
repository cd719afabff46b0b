"""Under `vmap`, a view that has to be a copy: a write gives what a loop would, or an error."""

import numpy as np
import pytest

import tdispatch as td

pytestmark = pytest.mark.filterwarnings("ignore::tdispatch.VmapWarning")

X = np.arange(12.0).reshape(4, 3) / 5 - 1
ROWS = np.array([0, 2])


@pytest.fixture
def lib():
    with td.library.Library("mapped", "DEF") as library:
        yield library


@pytest.fixture(params=["Function", "loop", "rule"])
def row_of(request, lib):
    lib.define("row(Tensor(a) table, Tensor i) -> Tensor(a)")
    lib.impl("row", lambda table, i: table[int(i)], "CPU")

    def rule(info, in_dims, table, i):
        return table[i] if in_dims[0] is None else table[td.arange(info.batch_size), i], 0

    if request.param == "rule":
        td.ops.mapped.row.register_vmap(rule)
    return Row.apply if request.param == "Function" else td.ops.mapped.row


def same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-13, atol=1e-15)


def refused():
    return pytest.raises(td.VmapError, match="a view, or its base")


def function(forward, **more):
    methods = {"forward": lambda _ctx, *args: forward(*args), **more}
    methods = {name: staticmethod(method) for name, method in methods.items()}
    return type("Custom", (td.autograd.Function,), methods).apply


def test_a_looped_view_is_never_written_around_and_a_rules_view_is_one(lib):
    lib.define("tail(Tensor(a) x) -> Tensor(a)")
    lib.impl("tail", lambda x: x[..., 1:], "CPU", arrays=True)
    tail = td.ops.mapped.tail

    def f(x, through_view):
        y = x.copy()
        view = tail(y)
        (view if through_view else y)[-1] = 9
        return y[1:] + view

    same(td.vmap(tail)(X), X[:, 1:])
    for through_view in (False, True):
        with pytest.raises(td.VmapError, match="register_vmap"):
            td.vmap(f, (0, None))(X, through_view)
    tail.register_vmap(lambda _info, _dims, x: (tail(x), 0))
    for through_view in (False, True):
        same(td.vmap(f, (0, None))(X, through_view), [[2 * x[1], 18] for x in X])


class Row(td.autograd.Function):
    @staticmethod
    def forward(ctx, table, i):
        return table[int(i)]


def add_ten(x):
    x += 10


WRITES = {
    "to the base": lambda table, _row: add_ten(table),
    "to another view": lambda table, _row: table.T.__setitem__(0, 10),
    "to a detached base": lambda table, _row: add_ten(table.detach()),
    "without grad": lambda table, _row: td.no_grad()(add_ten)(table),
    "as out": lambda table, _row: td.negative(table, out=table),
    "in a replay": lambda table, _row: jitted_add_ten(table),
    "to the view": lambda _table, row: add_ten(row),
}
jitted_add_ten = td.jit(add_ten)


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_batched_view_of_an_unbatched_base_misses_no_write(row_of, write):
    def f(i, write):
        table = td.array(X)
        add_ten(table)
        row = row_of(table, i)
        write(table, row)
        return row + table

    for _ in range(3):
        jitted_add_ten(td.array(X))
    rows = np.array([0, 2])
    same(td.vmap(f, (0, None))(rows, lambda *_: None), X[rows, None] + X + 20)
    for mapped in (td.vmap(f, (0, None)), td.jit(td.vmap(f, (0, None)))):
        with pytest.raises(td.VmapError, match=r"vmap\(f\).*a view, or its base"):
            mapped(rows, write)


def test_a_base_may_be_written_between_calls_and_under_a_view_that_is_not_batched(lib):
    table, rows = td.array(X), np.array([0, 2])
    for step in range(2):
        same(td.vmap(Row.apply, (None, 0))(table, rows), X[rows] + 10 * step)
        add_ten(table)

    lib.define("first(Tensor(a) table, Tensor x) -> Tensor(a)")
    lib.impl("first", lambda table, _x: table[0], "CPU")
    td.ops.mapped.first.register_vmap(lambda _info, _dims, table, _x: (table[0], None))

    def f(x):
        table = td.array(X)
        first = td.ops.mapped.first(table, x)
        add_ten(table)
        return first + x

    same(td.vmap(f)(X), X[0] + 10 + X)


@pytest.mark.parametrize("written", [0, 1])
def test_nor_does_one_of_a_batched_base_at_its_level_or_another(row_of, written):
    def f(table, i):
        pair = table, row_of(table, i)
        add_ten(pair[written])
        return pair

    def tables():
        return td.array([X, -X])

    with refused():
        td.vmap(f)(tables(), ROWS)
    with refused():
        td.vmap(lambda i: td.vmap(f, (0, None))(tables(), i))(ROWS)
    with refused():
        td.vmap(lambda table: td.vmap(f, (None, 0))(table, ROWS))(tables())


def test_a_base_takes_writes_again_once_its_level_has_ended(row_of):
    def f(x):
        table = td.array(X)
        rows = td.vmap(row_of, (None, 0))(table, ROWS)
        table += x
        return table[ROWS] - rows

    same(td.vmap(f)(X), np.stack([X, X], 1))


@pytest.mark.parametrize("example", range(4))
def test_a_view_in_any_example_counts(example):
    call = function(lambda x: x if float(x[0]) == X[example, 0] else x * 1)
    same(td.vmap(call)(X), X)
    with refused():
        td.vmap(lambda x: add_ten(call(x.copy())))(X)


def test_so_does_a_view_of_another_result_of_a_closure_and_of_an_argument_with_two_names():
    def twice(x):
        y = x * 2
        return y, y[..., :1]

    for call in (function(twice), function(twice, vmap=lambda _i, _d, x: (twice(x), 0))):
        with refused():
            td.vmap(lambda x, call=call: add_ten(call(x)[0]))(X)
    held = td.array(X)
    with refused():
        td.vmap(lambda x: (function(lambda _x: held)(x), add_ten(held)))(X)
    with refused():
        td.vmap(lambda x, other: (function(lambda x: x)(x), add_ten(other)))(held, held)


def test_a_fresh_result_beside_a_view_takes_writes(lib):
    lib.define("both(Tensor(a) x) -> (Tensor(a), Tensor)")
    lib.impl("both", lambda x: (x[...], x * 2), "CPU")

    def f(x, call):
        view, fresh = call(x)
        add_ten(fresh)
        return view + fresh

    for call in (td.ops.mapped.both, function(lambda x: (x, x * 2))):
        same(td.vmap(f, (0, None))(X, call), 3 * X + 10)


def test_a_result_that_is_declared_new_is_so_even_if_it_is_not_batched(lib):
    lib.define("first(Tensor table, Tensor x) -> Tensor")
    lib.impl("first", lambda table, _x: table.copy(), "CPU")
    td.ops.mapped.first.register_vmap(lambda _info, _dims, table, _x: (table, None))
    table = td.array(X)
    td.vmap(lambda x: add_ten(td.ops.mapped.first(table, x)))(X)
    same(table, X)


@pytest.mark.parametrize("rows", [ROWS, [0, 2], range(0, 3, 2)])
@pytest.mark.parametrize(
    "write",
    [
        lambda x, i: x[i].__setitem__(0, 10),
        lambda x, i: add_ten(x[i]),
        lambda x, i: add_ten(x[:, i // 2]),
        lambda x, i: add_ten(x[i, 1:][:1]),
    ],
)
def test_a_write_to_what_an_int_would_select_as_a_view_is_not_lost(write, rows):
    def f(x, i):
        write(x, i)
        return x

    for mapped in (td.vmap(f), td.vmap(lambda _x, i: f(td.array(X), i))):
        with pytest.raises(td.VmapError, match=r"x\[i\] with a batched i.*x\[i\] \+= 1"):
            mapped(np.stack([X, -X]), rows)


def test_other_writes_by_a_batched_index_are_a_loops():
    def f(x, i):
        x = x.copy()
        x[i] += 1
        x[1:, i] *= x[0, i]
        x[i, 0] = -1
        for part in (x[i].copy(), x[[i, 1]], td.take(x, i, axis=0), x[i, 1]):
            add_ten(part)
        return x

    tables = np.stack([X, -X])
    expected = np.array([[f(td.array(x), i) for x in tables] for i in ROWS])
    by_row = td.vmap(lambda i: td.vmap(f, (0, None))(tables, i))
    same(by_row(ROWS), expected)
    same(td.vmap(lambda x: td.vmap(f, (None, 0))(x, ROWS), 0, 1)(tables), expected)
    same(td.vmap(f)(tables, ROWS), expected[[0, 1], [0, 1]])
    gradient = td.grad(lambda x, i: f(x, i).sum())
    same(td.vmap(gradient, (None, 0))(X, ROWS), [gradient(X, int(i)) for i in ROWS])


def test_an_index_that_is_a_tensor_in_a_loop_too_selects_a_copy():
    def f(x, i):
        add_ten(x[i])
        return x

    same(td.vmap(f, (None, 0))(td.array(X), td.array(ROWS)), [X, X])
    same(td.vmap(lambda x: f(x, td.argmax(x[:, 0])))(np.stack([X, -X])), [X, -X])

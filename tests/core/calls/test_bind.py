import enum
import inspect
from fractions import Fraction

import numpy as np
import pytest

import tdispatch as td


@pytest.fixture
def echo(define):
    """An operator that returns what its kernel got for an argument of some type."""
    return lambda type_: define(f"f({type_} a) -> Any", lambda a: a, "CompositeExplicitAutograd")


def test_a_kernel_gets_every_argument_by_position_and_keyword_only_ones_by_name(define):
    op = define("f(int a, int b=2, *, int c=3) -> Any", lambda *args, **kwargs: (args, kwargs))
    assert op(1) == op(a=1) == op(c=3, b=2, a=1) == ((1, 2), {"c": 3})
    assert op(1, **{"".join(["c"]): 5}) == ((1, 2), {"c": 5})


@pytest.mark.parametrize(
    ("args", "kwargs", "words"),
    [
        ((), {}, r"is missing argument 'size' \(int\)"),
        ((1, 2), {}, "takes at most 1 positional arguments, got 2. Pass 'mode' by name"),
        ((1,), {"size": 1}, "got argument 'size' both by position and by name"),
        ((1,), {"mod": ""}, "has no argument 'mod'. Did you mean 'mode'"),
        ((1.5,), {}, "expects int for argument 'size', got float 1.5"),
    ],
)
def test_a_call_that_does_not_bind_names_operator_argument_and_schema(define, args, kwargs, words):
    op = define("f(int size, *, str mode='') -> ()", lambda size, mode: None)
    for call in (op, op.default):
        with pytest.raises(TypeError, match=f"{op.name} {words}") as caught:
            call(*args, **kwargs)
        assert str(op.schema) in str(caught.value)


class Color(enum.IntEnum):
    RED = 7


@pytest.mark.parametrize(
    ("type_", "given", "expected"),
    [
        ("int", np.int8(3), 3),
        ("int", True, 1),
        ("int", Color.RED, 7),
        ("int", np.array(3, ">i4"), 3),
        ("SymInt", td.asarray(3), 3),
        ("float", 3, 3.0),
        ("float", np.float32(0.5), 0.5),
        ("float", td.asarray(0.5), 0.5),
        ("complex", 2.0, 2 + 0j),
        ("bool", np.True_, True),
        ("Scalar", np.int16(2), 2),
        ("Scalar", 1j, 1j),
        ("int?", None, None),
        ("int[]", [1, np.int64(2)], (1, 2)),
        ("int[]", range(2), (0, 1)),
        ("int[]", np.array([4, 5]), (4, 5)),
        ("int[3]", 2, (2, 2, 2)),
        ("int[3]", [], ()),
        ("int[1]", [1, 2], (1, 2)),
        ("int[][]", [[1], []], ((1,), ())),
        ("float?[]", [None, 1], (None, 1.0)),
        ("ScalarType", np.float32, np.dtype("float32")),
        ("ScalarType", "int8", np.dtype("int8")),
        ("ScalarType", float, np.dtype("float64")),
        ("Device", "meta", td.empty(0, device="meta").device),
    ],
)
def test_an_argument_reaches_the_kernel_in_one_form(echo, type_, given, expected):
    got = echo(type_)(given)
    assert (type(got), repr(got)) == (type(expected), repr(expected))


@pytest.mark.parametrize(
    ("type_", "given"),
    [
        ("int", 1.5),
        ("int", 2.0),
        ("int", "1"),
        ("int", None),
        ("int", np.array([1])),
        ("int", np.timedelta64(1, "s")),
        ("float", 2**53 + 1),
        ("float", 10**400),
        ("float", 1j),
        ("float", Fraction(1, 3)),
        ("float", td.asarray([1.0])),
        ("bool", 2),
        ("str", b"a"),
        ("int[]", 1),
        ("int[]", [1, 0.5]),
        ("int[]", {1}),
        ("int[2]", [1, 2, 3]),
        ("int[2][2]", 1),
        ("str[]", "ab"),
        ("ScalarType", "no such dtype"),
        ("Device", 0),
        ("Generator", 0),
        ("Tensor", "a"),
        ("Tensor", None),
        ("Tensor[]", [None]),
        ("Tensor(a!)", 1.0),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_no_argument_is_converted_with_loss(echo, type_, given):
    with pytest.raises(TypeError, match=r"::f expects .* for argument 'a', got"):
        echo(type_)(given)


@pytest.mark.parametrize(
    ("type_", "given", "words"),
    [
        ("Tensor", [1.0], "tdispatch.asarray"),
        ("Tensor", None, r"Tensor\? may be None"),
        ("Tensor[]", np.ones(2), "Pass a list"),
        (
            "Tensor",
            type("Tensor", (), {"shape": (), "dtype": "f", "__module__": "other"})(),
            "other.Tensor .*register_backend",
        ),
        ("Tensor", np.array(["a"]), "argument 'a'.*<U1"),
        ("Tensor", np.ma.array([1.0]), "MaskedArray would lose its meaning"),
        ("Tensor(a!)", np.ones(2, ">f8"), "native byte order"),
        ("ScalarType", object, "argument 'a'.*object"),
    ],
)
def test_a_refusal_shows_the_way_out(echo, type_, given, words):
    with pytest.raises(TypeError, match=words):
        echo(type_)(given)


def test_a_tensor_that_requires_grad_is_no_number_while_calls_are_recorded(define, echo):
    op, scalar = echo("float"), td.asarray(2.0, requires_grad=True)
    with pytest.raises(TypeError, match="gradient would be lost"):
        op(scalar)
    with pytest.raises(TypeError, match="gradient would be lost"):
        define("g(float[] a) -> ()")([1.0, scalar])
    with td.no_grad():
        assert op(scalar) == 2.0


def test_a_bare_name_as_a_default_means_the_same_in_a_list_and_in_the_signature(define):
    op = define(
        "f(ScalarType a=float, ScalarType[] b=[float], int[] c=[Mean]) -> Any", lambda *a: a
    )
    single = np.dtype("float32")
    assert op() == (single, (single,), (1,))
    assert op(*[p.default for p in inspect.signature(op).parameters.values()]) == op()


def test_no_call_can_change_a_default_or_the_callers_list(define):
    def grow(sizes: list[int]):
        sizes.append(0)
        return len(sizes)

    op, mine = define("f(int[] sizes=[1]) -> int", grow), [1]
    assert [op(), op(), op(mine), mine] == [2, 2, 2, [1]]


def test_a_tensor_list_reaches_the_kernel_as_a_list_of_tensors(echo, x):
    got = echo("Tensor?[]")((x, None, np.ones(1), 2))
    assert type(got) is list
    assert got[0] is x
    assert [type(item) for item in got] == [td.Tensor, type(None), td.Tensor, td.Tensor]


@pytest.mark.parametrize("scalar", [True, 2, 2.5, 1j, np.float64(2), np.int16(2)])
@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_a_scalar_reaches_the_kernel_as_a_0d_tensor_already_promoted(define, scalar, dtype):
    got = define("f(Tensor a, Tensor b) -> Tensor", lambda a, b: b)(np.ones(2, dtype), scalar)
    is_weak = type(scalar) in (int, float, complex)
    expected = np.result_type(dtype, scalar) if is_weak else np.result_type(scalar)
    assert (got.shape, got.dtype, got.item()) == ((), expected, scalar)


def test_a_scalar_that_its_promoted_dtype_can_not_hold_is_an_error(define):
    with pytest.raises(OverflowError):
        define("f(Tensor a, Tensor b) -> Tensor", lambda a, b: b)(np.ones(2, "int8"), 300)


def test_a_scalar_goes_with_any_device(define, box):
    op = define("f(Tensor a, Tensor b) -> Tensor", lambda a, b: b, "CompositeExplicitAutograd")
    assert op(td.ones(2, device="meta"), 2).device == "meta"
    assert op(box([1.0]), np.float32(2)).device == "box"


def test_an_array_is_passed_without_a_copy(define):
    def fill(a: np.ndarray):
        a[...] = 7

    a = np.zeros(4)
    define("f(Tensor(a!) a) -> ()", fill)(a[::2])
    assert a.tolist() == [7, 0, 7, 0]


def test_a_read_only_array_is_not_written(define):
    a = np.zeros(2)
    a.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        define("f(Tensor(a!) a) -> ()", lambda a: None)(a)


@pytest.mark.parametrize(
    "name", ["self", "name", "default", "op", "keyset", "args", "from", "lambda"]
)
def test_any_name_can_be_an_arguments(define, lib, name):
    op = define(f"f(int {name}) -> int", lambda value: value + 1)
    (spelled,) = inspect.signature(op).parameters
    assert op(**{name: 1}) == op.default(**{spelled: 1}) == 2
    assert op.redispatch(td.KeySet(), **{name: 1}) == 2


def test_a_keyword_and_its_python_spelling_can_both_be_arguments(define):
    op = define("f(int from, int from_) -> int[]", lambda *args: args)
    assert op(**dict(zip(inspect.signature(op).parameters, (1, 2), strict=True))) == [1, 2]


def test_the_last_of_64_arguments_is_bound_and_brings_its_keys(define):
    schema = f"f({', '.join(f'int a{i}' for i in range(63))}, Tensor x) -> int"
    op = define(schema, lambda *args: sum(args[:-1]), "Meta")
    assert op(*range(63), td.empty(1, device="meta")) == sum(range(63))

import math
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tdispatch as td
from tdispatch.schema.model import format_default

quickly = settings(derandomize=True, max_examples=100, deadline=None, database=None)


def test_a_schema_has_its_parts():
    s = td.parse_schema("img::blur.out(Tensor self, int[2] r=1, *, Tensor(a!) out) -> Tensor(a!)")
    assert (s.name, s.overload_name) == ("img::blur", "out")
    assert [(a.name, a.type, a.kwarg_only) for a in s.arguments] == [
        ("self", "Tensor", False),
        ("r", "int[2]", False),
        ("out", "Tensor", True),
    ]
    assert [a.default for a in s.arguments if a.has_default] == [1]
    assert s.arguments[0].alias_info is None
    assert s.arguments[2].alias_info.is_write
    assert s.returns[0].alias_info.is_write


def test_a_schema_is_an_immutable_value():
    text = "f(Tensor x, float eps=nan) -> Tensor"
    schema = td.parse_schema(text)
    assert {schema, td.parse_schema(text), pickle.loads(pickle.dumps(schema))} == {schema}
    assert td.parse_schema("f(Scalar a=1) -> ()") != td.parse_schema("f(Scalar a=True) -> ()")
    with pytest.raises(AttributeError):
        schema.name = "g"


@pytest.mark.parametrize(
    "text",
    [
        "f() -> ()",
        "a::f.g(Tensor? x, Tensor[] xs, Tensor?[] ys, int[]? n=None) -> (Tensor a, Tensor[] b)",
        "f(Tensor(a -> *) self) -> Tensor(a)[]",
        "f(Tensor(a!)[] xs, Tensor(b|c) y, Tensor[](d) zs, Tensor! w) -> ()",
        "f(float a=inf, float b=-inf, float c=1e-05, complex d=(1-2j), Scalar e=3j) -> float",
        r'f(str a="\"", str b="\\", str c="it' + r"""'s\n\t", str d="é, ) -> #") -> str""",
        "f(int[][] a=[[1, 2], []], bool[3] b=[True, False, True], int[2] c=[]) -> int[]",
        "f(int reduction=Mean, ScalarType? t=long, MemoryFormat m=contiguous_format) -> ()",
        "f(int a=1, *, Tensor b) -> Tensor",
        "inf(int nan, int from, int default, int void, int Tensor) -> Tensor info",
    ],
)
def test_a_schema_prints_back_to_its_text(text):
    assert str(td.parse_schema(text)) == text


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("f(Tensor?(a!) x) -> void", "f(Tensor(a!)? x) -> ()"),
        (
            " a :: f . g (\r\n\tTensor  x ,\n int [ 2 ] r = 1\n)->( Tensor )\n",
            "a::f.g(Tensor x, int[2] r=1) -> Tensor",
        ),
        (
            "f(str s='a', float x=.5, float y=1., int n=+3) -> ()",
            'f(str s="a", float x=0.5, float y=1.0, int n=3) -> ()',
        ),
    ],
)
def test_other_spellings_mean_the_same(typed, meant):
    assert td.parse_schema(typed) == td.parse_schema(meant)
    assert str(td.parse_schema(typed)) == meant


@pytest.mark.parametrize(
    ("marked", "words"),
    [
        ("f(Tensor x, int ^x) -> ()", "'x' is repeated"),
        ("f() -> (Tensor a, ^Tensor a)", "'a' is repeated"),
        ("f(int n=^1.5) -> ()", "does not fit"),
        ("f(int n=^None) -> ()", "does not fit"),
        ("f(bool b=^1) -> ()", "does not fit"),
        ("f(Tensor x=^0) -> ()", "does not fit"),
        ("f(int[] n=^1) -> ()", "does not fit"),
        ("f(int[2] n=^[1, 2, 3]) -> ()", "does not fit"),
        ("f(int[2][2] n=^1) -> ()", "does not fit"),
        ("f(str s=^word) -> ()", "does not fit"),
        ("f(Any a=^[word]) -> ()", "does not fit"),
        ("f(int a=1, int ^b) -> ()", "follows a default"),
        ("f(Tensor x) -> ^Tensor(a)", "no argument has the alias"),
        ("f(Tensor(a) x) -> ^Tensor(a!)", "marked as written"),
        ("f(^Tenser x) -> ()", "Did you mean 'Tensor'"),
        ("f(Tensor x, ^*) -> ()", "must be followed"),
        ("f(*, int a, ^*, int b) -> ()", "expected a type"),
        ("f.^default() -> ()", "leave '.default' out"),
        ("f(Tensor^) -> ()", "an argument name"),
        ("f(Tensor x)^", "expected '->', found the end"),
        ("f() -> Tensor^, Tensor", "the end of the schema"),
        ("f(int[^0] n) -> ()", "from 1 to 1024"),
        ("f(int[^1025] n) -> ()", "from 1 to 1024"),
        ('f(str s="a^\\q") -> ()', "unknown escape"),
        ('f(str s=^"open) -> ()', "a default value"),
        ("f(\n    Tensor x,\n    ^Foo y\n) -> ()", "unknown type"),
        ("^", "an operator name"),
    ],
)
def test_an_error_has_a_caret_under_its_column(marked, words):
    before, after = marked.split("^")
    with pytest.raises(td.SchemaError, match=words) as caught:
        td.parse_schema(before + after)
    *_, line, caret = str(caught.value).split("\n")
    assert line[caret.index("^") :] == after.partition("\n")[0]
    assert isinstance(caught.value, ValueError)


def _arguments(count):
    return f"f({', '.join(f'int a{i}' for i in range(count))}) -> ()"


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (_arguments, 64),
        (lambda n: f"f() -> ({', '.join(['int'] * n)})", 64),
        (lambda n: f"f(int{'[]' * n} a) -> ()", 8),
        (lambda n: f"f(Any a={'[' * n}{']' * n}) -> ()", 8),
        (lambda n: "f() -> ()".ljust(n), 16_384),
    ],
)
def test_a_limit_is_reached_and_past_it_the_refusal_is_short(make, limit):
    assert td.parse_schema(make(limit)).name == "f"
    for size in (limit + 1, limit * 20):
        with pytest.raises(td.SchemaError, match="at most") as caught:
            td.parse_schema(make(size))
        assert len(str(caught.value)) < 400


def test_only_text_is_parsed():
    with pytest.raises(TypeError, match="expects a str, got bytes"):
        td.parse_schema(b"f() -> ()")


def _same(a, b):
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    if isinstance(a, complex):
        return _same(a.real + 0.0, b.real + 0.0) and _same(a.imag + 0.0, b.imag + 0.0)
    return type(a) is type(b) and (a == b or (math.isnan(a) and math.isnan(b)))


_atoms = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**63), 2**64),
    st.floats(),
    st.complex_numbers(),
    st.text("a'\"\\\n\r\t\0 é,)]"),
)


@quickly
@given(_atoms | st.tuples(_atoms, st.tuples(_atoms, _atoms)))
def test_any_default_survives_printing_and_parsing(value):
    schema = td.parse_schema(f"f(Any a={format_default(value)}) -> ()")
    assert _same(schema.arguments[0].default, value)
    assert td.parse_schema(str(schema)) == schema


_PIECES = [
    *"()[]?!*,=|.'\"\\ 1a²",
    "->",
    "::",
    "Tensor",
    "int",
    "None",
    "1e",
    "infj",
    "(a!)",
    "[2]",
    "",
]


@quickly
@given(
    st.lists(st.tuples(st.integers(0, 90), st.integers(0, 3), st.sampled_from(_PIECES)), max_size=3)
)
def test_damaged_text_is_refused_or_prints_back_to_an_equal_schema(edits):
    text = (
        "a::f.g(Tensor(a!)? x, int[2] r=[1, 2], *, str s='q', float e=1e-5) -> (Tensor(a!) y, int)"
    )
    for at, length, piece in edits:
        text = text[:at] + piece + text[at + length :]
    try:
        schema = td.parse_schema(text)
    except td.SchemaError:
        return
    assert td.parse_schema(str(schema)) == schema

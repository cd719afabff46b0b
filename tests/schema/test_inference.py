import functools
import typing
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import pytest

import tdispatch as td
from tdispatch.library import infer_schema


def taking(annotation, returns=None):
    def fn(a):
        pass

    fn.__annotations__ = {"a": annotation, "return": returns}
    return fn


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        (td.Tensor, "Tensor"),
        (np.ndarray, "Tensor"),
        (npt.NDArray[np.float64], "Tensor"),
        (td.Tensor | None, "Tensor?"),
        (typing.Optional[int], "int?"),  # noqa: UP045
        (list[td.Tensor], "Tensor[]"),
        (Sequence[np.ndarray | None], "Tensor?[]"),
        (list[int] | None, "int[]?"),
        (tuple[float, ...], "float[]"),
        (tuple[int, int], "int[2]"),
        (list[list[int]], "int[][]"),
        (int | float | bool, "Scalar"),
        (complex, "complex"),
        (str, "str"),
        (np.dtype, "ScalarType"),
        (td.Device, "Device"),
        (np.random.Generator, "Generator"),
        (typing.Annotated[bool, "a note"], "bool"),
        (typing.NewType("Size", int), "int"),
        ("td.Tensor", "Tensor"),
        ("'list[np.ndarray]'", "Tensor[]"),
    ],
)
def test_an_annotation_spells_a_type(annotation, expected):
    assert infer_schema(taking(annotation)) == f"({expected} a) -> ()"


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        (td.Tensor, "Tensor"),
        (tuple[td.Tensor, int], "(Tensor, int)"),
        (tuple[td.Tensor, ...], "Tensor[]"),
        (tuple[td.Tensor], "Tensor[1]"),
        (type(None), "()"),
    ],
)
def test_the_return_annotation_spells_the_results(annotation, expected):
    assert infer_schema(taking(int, annotation)) == f"(int a) -> {expected}"


def test_defaults_keywords_and_writes_carry_over():
    def fn(
        x: td.Tensor,
        ys: list[td.Tensor],
        r: Sequence[int] = (1, 2),
        *,
        s: str = 'a"',
        t: np.dtype = np.float32,
    ) -> None:
        pass

    assert infer_schema(fn, mutates_args={"ys"}, op_name="a::f") == (
        "a::f(Tensor x, Tensor(a1!)[] ys, int[] r=[1, 2], "
        r'*, str s="a\"", ScalarType t=float32) -> ()'
    )
    assert infer_schema(fn, mutates_args="unknown").startswith("(Tensor(a0!) x, Tensor(a1!)[] ys,")


@pytest.mark.parametrize("future", ["", "from __future__ import annotations"])
def test_annotations_mean_the_same_after_a_star_import(future):
    scope = {}
    exec(
        f"{future}\nfrom tdispatch import *\n"
        "def fn(x: Tensor, b: bool, c: bool | None) -> bool: ...",
        scope,
    )
    assert infer_schema(scope["fn"]) == "(Tensor x, bool b, bool? c) -> bool"


def test_names_that_only_a_type_checker_imports_are_understood():
    scope = {}
    exec(
        "def fn(x: 'cp.ndarray', ys: 'Optional[Sequence[npt.NDArray[np.int8]]]') -> 'Tensor': ...",
        scope,
    )
    assert infer_schema(scope["fn"]) == "(Tensor x, Tensor[]? ys) -> Tensor"


def test_a_wrapped_function_or_a_callable_object_is_read_too():
    class Scale:
        func = "an attribute of the user's"

        def __call__(self, a: "Sequence[int]") -> None: ...

    wrapper = functools.wraps(taking("Sequence[int]"))(lambda *args: None)
    assert infer_schema(wrapper) == infer_schema(Scale()) == "(int[] a) -> ()"


def _variadic(*xs: td.Tensor) -> None: ...
def _no_result(x: td.Tensor): ...
def _wrong_default(n: int = 0.5) -> None: ...


@pytest.mark.parametrize(
    ("fn", "written", "words"),
    [
        (lambda x: x, (), "argument 'x' has no annotation"),
        (_no_result, (), "the result has no annotation"),
        (_variadic, (), "name each argument"),
        (_wrong_default, (), "default of 'n'"),
        (taking(dict), (), "'a' is annotated <class 'dict'>. Supported are"),
        (taking(list), (), "Supported are"),
        (taking(int | str), (), "Supported are"),
        (taking("Missing"), (), "can't be evaluated"),
        (taking(int), ["a"], "not a tensor"),
        (taking(td.Tensor), ["b"], "'b', which is not an argument"),
        (max, (), "no signature"),
    ],
)
def test_what_spells_no_schema_is_refused(fn, written, words):
    with pytest.raises(td.SchemaError, match=words):
        infer_schema(fn, mutates_args=written)


def test_a_string_annotation_may_name_a_variable_of_the_enclosing_function():
    from tdispatch import Tensor as Local

    Sizes = list[int]

    def f(x: "Local", sizes: "Sizes") -> "Local": ...

    assert td.library.infer_schema(f) == "(Tensor x, int[] sizes) -> Tensor"

"""Every declaration of PyTorch's native_functions.yaml, beside both of PyTorch's parsers."""

import inspect
import re
from importlib.resources import files

import pytest
import torch
from torchgen.model import FunctionSchema

import tdispatch as td
from tdispatch.schema.types import default_value

_YAML = files("torchgen") / "packaged/ATen/native/native_functions.yaml"
TEXTS = re.findall(r"(?m)^- func: (.*?)\s*$", _YAML.read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def schemas():
    assert len(TEXTS) == 2584
    return [(text, td.parse_schema(text)) for text in TEXTS]


def test_each_prints_back_to_an_equal_schema(schemas):
    assert [text for text, ours in schemas if td.parse_schema(str(ours)) != ours] == []


def test_torch_reads_what_we_print_as_it_reads_the_original(schemas):
    parse = torch._C.parse_schema
    assert [text for text, ours in schemas if str(parse(str(ours))) != str(parse(text))] == []


def test_names_types_and_aliases_are_torchgens(schemas):
    def theirs(value):
        mark = value.annotation
        alias = mark and (tuple(mark.alias_set), mark.is_write, tuple(mark.alias_set_after))
        return value.name or "", str(value.type), alias

    def ours(value):
        mark = value.alias_info
        return value.name, value.type, mark and (mark.before_set, mark.is_write, mark.after_set)

    for text, schema in schemas:
        expected = FunctionSchema.parse(text)
        assert schema.full_name == str(expected.name)
        arguments = expected.schema_order_arguments()
        assert list(map(ours, schema.arguments)) == list(map(theirs, arguments)), text
        assert list(map(ours, schema.returns)) == list(map(theirs, expected.returns)), text


def test_keywords_and_defaults_are_torchs(schemas):
    for text, schema in schemas:
        expected = torch._C.parse_schema(text).arguments
        for ours, theirs in zip(schema.arguments, expected, strict=True):
            assert ours.kwarg_only == theirs.kwarg_only, text
            assert ours.has_default == theirs.has_default_value(), text
            if ours.has_default and ours.type.base not in ("ScalarType", "Layout", "MemoryFormat"):
                value = default_value(ours)
                if isinstance(theirs.default_value, list):
                    size = len(theirs.default_value)
                    value = list(value) if isinstance(value, tuple) else [value] * size
                assert value == theirs.default_value, text


def test_each_can_be_defined(schemas):
    with td.library.Library("peer_aten", "DEF") as lib:
        for text, schema in schemas:
            name = lib.define(text)
            overload = getattr(td.ops.peer_aten, schema.name)
            overload = getattr(overload, schema.overload_name or "default")
            assert overload.name == f"peer_aten::{name}"
            assert len(inspect.signature(overload).parameters) == len(schema.arguments)

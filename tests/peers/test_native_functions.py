"""PyTorch's own declarations, read from the installed `torchgen` package."""

from importlib.resources import files

import numpy as np
import pytest
import yaml

import tdispatch as td
from tdispatch.schema.types import OPAQUE, canonical

PATH = files("torchgen") / "packaged" / "ATen" / "native" / "native_functions.yaml"
VALUES = {
    **dict.fromkeys(OPAQUE, "opaque"),
    "int": 3,
    "float": 0.5,
    "bool": True,
    "Scalar": 1.5,
    "str": "s",
    "Dimname": "d",
    "ScalarType": np.dtype("int8"),
    "Device": "cpu",
    "Generator": np.random.default_rng(0),
}


@pytest.fixture(scope="module")
def entries():
    return yaml.load(PATH.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


@pytest.fixture
def lib():
    with td.library.Library("aten", "DEF") as lib:
        yield lib


def operator_of(name):
    short, _, overload = name.partition("(")[0].partition(".")
    return getattr(getattr(td.ops.aten, short), overload or "default")


def value_of(type_):
    if type_.is_optional:
        return value_of(type_.element)
    if type_.is_list:
        return [value_of(type_.element) for _ in range(type_.size or 2)]
    return td.zeros(2) if type_ == "Tensor" else VALUES[canonical(type_)]


def plain(value):
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return ("tensor", value.tolist()) if isinstance(value, td.Tensor) else value


def call(op, arguments):
    count = sum(not argument.kwarg_only for argument in op.schema.arguments)
    names = [argument.name for argument in op.schema.arguments[count:]]
    return op(*arguments[:count], **dict(zip(names, arguments[count:], strict=True)))


def results_for(schema, arguments):
    results = []
    for result in schema.returns:
        source = schema.aliased_argument(result)
        results.append(arguments[source] if result.is_write else value_of(result.type))
    return tuple(results) if len(results) > 1 else next(iter(results), None)


def test_every_declaration_loads_takes_a_kernel_and_is_called(lib, entries):
    assert len(entries) == 2584
    lib.load_yaml(PATH, {}, strict=False)
    for entry in entries:
        op, seen = operator_of(entry["func"]), []
        assert op.schema == td.parse_schema(f"aten::{entry['func']}")

        def kernel(*args, op=op, seen=seen, **kwargs):
            seen.append([*args, *kwargs.values()])
            return results_for(op.schema, seen[-1])

        arguments = [value_of(argument.type) for argument in op.schema.arguments]
        with pytest.raises(td.MissingKernelError):
            call(op, arguments)
        lib.impl(op, kernel, "CPU")
        expected = plain(results_for(op.schema, arguments))
        assert plain(call(op, arguments)) == plain(op.call_boxed(arguments)) == expected, op
        assert plain(seen) == plain([arguments, arguments]), op
        required = zip(op.schema.arguments, arguments, strict=True)
        assert plain(op(**{a.name: x for a, x in required if not a.has_default})) == expected, op


def test_with_all_its_kernels_each_structured_group_runs_by_one_of_them(lib, entries):
    structured = [entry for entry in entries if entry.get("structured")]
    delegates = [entry for entry in entries if "structured_delegate" in entry]
    assert (len(structured), len(delegates)) == (275, 385)
    outs = []

    def fill(*_, **kwargs):
        for name in outs:
            kwargs[name][...] = 7

    class Kernels:
        def __getattr__(self, name):
            if name.endswith("_meta"):
                return lambda *_, **__: [td.TensorSpec((2,), float)] * len(outs)
            return fill

    lib.load_yaml(PATH, Kernels())
    for entry in structured + delegates:
        op = operator_of(entry["func"])
        out = operator_of(entry.get("structured_delegate", entry["func"]))
        outs[:] = [argument.name for argument in out.schema.arguments if argument.is_out]
        if out.table()["CPU"].origin == "missing":  # PyTorch generates this kernel, or has none
            out.register_kernel("cpu")(fill)
        results = call(op, [value_of(argument.type) for argument in op.schema.arguments])
        results = results if isinstance(results, tuple) else [results]
        assert [result.tolist() for result in results] == [[7, 7]] * len(outs), op

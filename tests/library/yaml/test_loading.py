"""`Library.load_yaml`: what a file defines, and what is refused."""

import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

import tdispatch as td
from tdispatch.library import registry
from tdispatch.library.yaml import nodes

FILE = """\
# Scaling, é
- func: scale(Tensor self, float by=2) -> Tensor
  structured_delegate: scale.out
  variants: function, method

- func: scale_(Tensor(a!) self, float by=2) -> Tensor(a!)
  structured_delegate: scale.out

- func: scale.out(Tensor self, float by=2, *, Tensor(a!) out) -> Tensor(a!)
  structured: True
  dispatch:
    CPU, MPS: scale_out

- func: twice(Tensor self) -> Tensor
  tags: [core, pointwise]

- func: total(Tensor self) -> Tensor
  dispatch:
    CPU: total_cpu
"""
X = np.array([1.0, 2.0])
ops = td.ops.file


def scale_out(x: np.ndarray, by: float, *, out: np.ndarray) -> None:
    np.multiply(x, by, out=out)


def total_cpu(x: np.ndarray) -> np.ndarray:
    return x.sum()


KERNELS = {
    "scale_meta": lambda x, by: td.TensorSpec(x.shape, x.dtype),
    "scale_out": scale_out,
    "twice": lambda x: x + x,
    "total_cpu": total_cpu,
}


@pytest.fixture
def lib():
    with td.library.Library("file", "DEF") as lib:
        yield lib


@pytest.fixture
def load(lib, tmp_path):
    def load(content, kernels=KERNELS, **options):
        path = tmp_path / "ops.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        lib.load_yaml(path, kernels, **options)

    return load


@pytest.fixture
def refuses(load):
    """The message begins with the file, the line and the operator, and nothing is registered."""

    def refuses(content, line, operator, message, kernels=KERNELS):
        before = set(registry.operators), set(registry.kernels)
        place = re.escape(f"ops.yaml:{line}: " + (f"file::{operator}: " if operator else ""))
        with pytest.raises(td.RegistrationError, match=f"(?s){place}.*{message}") as caught:
            load(content, kernels)
        assert (set(registry.operators), set(registry.kernels)) == before
        assert len(str(caught.value)) < 1000

    return refuses


@pytest.fixture(params=["libyaml", "python"])
def either_parser(request, monkeypatch):
    if request.param == "python":
        monkeypatch.delattr(yaml, "CSafeLoader", raising=False)


def changed(old, new):
    assert old in FILE
    return FILE.replace(old, new, 1)


def assert_loaded():
    assert ops.scale(X).tolist() == ops.twice(X).tolist() == [2, 4]
    assert ops.scale(X, 3, out=td.empty(0)).tolist() == [3, 6]
    assert ops.scale_(td.asarray(X, copy=True), 4).tolist() == [4, 8]
    assert ops.scale(td.empty(5, device="meta")).shape == (5,)
    assert ops.total(X).item() == 3


@pytest.mark.parametrize("kernels", [KERNELS, SimpleNamespace(**KERNELS)], ids=["dict", "module"])
def test_a_file_defines_and_registers_until_its_library_closes(lib, load, kernels):
    load(FILE, kernels)
    assert_loaded()
    with pytest.raises(td.RegistrationError, match=r"already defined, at .*ops\.yaml:14"):
        lib.define("twice(Tensor x) -> Tensor")
    lib.close()
    assert not hasattr(ops, "scale")


def test_a_declaration_without_dispatch_is_an_implicit_composite(load):
    load(FILE)
    x = td.asarray(X, requires_grad=True)
    ops.twice(x).sum().backward()
    assert x.grad.tolist() == [2, 2]
    assert ops.twice.table()["CPU"].origin == "CompositeImplicitAutograd"


def test_an_overloads_own_name_comes_before_the_one_that_all_share(load):
    schemas = ["f.a(int x)", "f.b(str x)", "f.c(bool x)", "f_c(int x)", "f.d(*, Tensor(a!) out)"]
    kernels = {name: lambda *_, name=name, **__: name for name in ("f", "f_a", "f_c", "f_out")}
    load("".join(f"- func: {schema} -> str\n" for schema in schemas), kernels)
    found = [ops.f.a(1), ops.f.b(""), ops.f.c(True), ops.f_c(1), ops.f.d(out=td.empty(0))]
    assert found == ["f_a", "f", "f", "f_c", "f_out"]


def test_the_rule_named_for_the_out_overload_comes_first(load):
    load(FILE, KERNELS | {"scale_out_meta": lambda x, by: td.TensorSpec((7,), x.dtype)})
    assert ops.scale(td.empty(5, device="meta")).shape == (7,)


def test_a_kernel_waits_for_a_backend_of_its_keys_name(load):
    class Metal(np.ndarray):
        pass

    load(FILE)
    with td.register_backend("MPS", array_type=Metal):
        assert {form.table()["MPS"].origin for form in (ops.scale, ops.scale_)} == {"kernel"}
        assert ops.total.table()["MPS"].origin == "missing"


def test_under_any_other_key_each_forms_kernel_is_a_plain_one(load):
    class Codes:
        shape, dtype = (2,), np.dtype("uint8")

    text = changed("  variants: function, method", "  dispatch: {QuantizedCPU: q, CUDA: q}")
    load(text.replace("CPU, MPS:", "CPU, SparseCPU:"), KERNELS | {"q": lambda x, by: x})
    assert_loaded()
    with td.register_backend("QuantizedCPU", array_type=Codes):
        assert ops.scale(Codes()).device == "quantizedcpu"
        assert ops.scale.out.table()["QuantizedCPU"].origin == "missing"
    with td.register_backend("SparseCPU", array_type=Codes):
        assert ops.scale.out.table()["SparseCPU"].origin == "kernel"
        assert ops.scale.table()["SparseCPU"].origin == "missing"


def test_without_strict_an_operator_is_defined_and_takes_its_kernel_later(load):
    load(FILE, {"scale_meta": KERNELS["scale_meta"]}, strict=False)
    for op in (ops.scale, ops.twice, ops.total):
        with pytest.raises(td.MissingKernelError):
            op(X)
    ops.scale.register_kernel("cpu")(scale_out)
    ops.twice.register_kernel("cpu")(KERNELS["twice"])
    ops.total.register_kernel("cpu")(total_cpu)
    assert_loaded()


@pytest.mark.parametrize(
    ("name", "line", "operator"),
    [
        ("scale_meta", 9, "scale.out"),
        ("scale_out", 12, "scale.out"),
        ("twice", 14, "twice"),
        ("total_cpu", 19, "total"),
    ],
)
def test_a_kernel_that_is_absent_or_not_callable_is_refused(refuses, name, line, operator):
    others = {key + "s" * (key == name): fn for key, fn in KERNELS.items()}
    refuses(FILE, line, operator, f"'{name}'.* Did you mean '{name}s'.*strict=False", others)
    refuses(FILE, line, operator, "callable, got int", KERNELS | {name: 3})


FUNCTIONAL = "scale(Tensor self, float by=2) -> Tensor"
IN_PLACE = "scale_(Tensor(a!) self, float by=2) -> Tensor(a!)"
DELEGATE = "  structured_delegate: scale.out\n"
TAGS = "tags: [core, pointwise]"


@pytest.mark.parametrize(
    ("old", "new", "line", "operator", "message"),
    [
        ("variants:", "varients:", 4, "scale", "unknown field 'varients'. Did you mean 'variants'"),
        ("CPU: total", "CPUU: total", 19, "total", "unknown key 'CPUU'. Did you mean 'CPU'"),
        ("CPU: total", "CPU,: total", 19, "total", "keys between commas"),
        ("CPU: total", "CPU, cpu: total", 19, "total", "CPU has a kernel on line 19 too"),
        ("func: total", "func: twice", 17, "twice", "already declared on line 14"),
        ("func: total", "func: file::twice", 17, "twice", "already declared on line 14"),
        (TAGS, "func: f() -> ()", 15, "twice", "'func' is already on line 14"),
        (TAGS, "structured: True", 14, "twice", "only an out form"),
        ("by=2, *, Tensor(a!) out)", "by=2, *, Tensor(a!)[] out)", 9, "scale.out", "only an out"),
        ("out) -> Tensor(a!)", "out) -> Tensor", 9, "scale.out", "only an out form"),
        (DELEGATE, "", 8, "scale.out", "no functional form delegates"),
        ("delegate: scale.out", "delegate: scale.outt", 3, "scale", "not in this file. Did you"),
        ("structured: True", "structured: False", 3, "scale", "has no 'structured: True'"),
        ("  structured: True\n", "  structured: True\n" + DELEGATE, 11, "scale.out", "can't dele"),
        ("by=2) -> Tensor\n", "by=3) -> Tensor\n", 3, "scale", "signature differs.*by=3.*by=2"),
        (FUNCTIONAL, FUNCTIONAL.replace("float", "int"), 3, "scale", "signature differs"),
        (FUNCTIONAL, FUNCTIONAL.replace("by", "k"), 3, "scale", "signature differs"),
        (FUNCTIONAL, FUNCTIONAL.replace("float", "*, float"), 3, "scale", "signature differs"),
        (FUNCTIONAL, FUNCTIONAL + "[]", 3, "scale", "must return 1 new Tensor"),
        (FUNCTIONAL, FUNCTIONAL.replace("scale", "grow"), 3, "grow", "is named file::scale"),
        (IN_PLACE, IN_PLACE.removesuffix("(a!)"), 7, "scale_", "an in-place form writes"),
        ("variants: function, method", "dispatch: {MPS: twice}", 4, "scale", "MPS kernel comes"),
        ("CPU, MPS:", "CPU, Meta:", 12, "scale.out", "can't have a Meta kernel"),
        ("CPU, MPS:", "Math:", 12, "scale.out", "can't have a CompositeImplicitAutograd kernel"),
        ("CPU: total", "Meta: total", 19, "total", "takes arrays"),
        ("total(Tensor", "total(Tenser", 17, "total", r"unknown type 'Tenser'.*\^"),
        ("total(Tensor self", 'total(Device on="disk"', 17, "total", "unknown device 'disk'"),
        ("total(Tensor self", f"total(float x={2**53 + 1}", 17, "total", "does not fit its type"),
        ("func: total", "func: __class__", 17, "__class__", "Python reserves"),
        ("func: total", "func: other::total", 17, "", "other::total: .*another namespace"),
        ("structured: True", "structured: maybe", 10, "scale.out", "True or False.*'maybe'"),
        ("structured: True", "structured: [1]", 10, "scale.out", "True or False.*a list"),
        ("    CPU: total_cpu\n", "", 18, "total", "under 'dispatch'.*got nothing"),
        ("CPU: total_cpu", "CPU:", 19, "total", "name of a kernel for CPU, got nothing"),
        ("CPU: total_cpu", "CPU: total cpu", 19, "total", "name of a kernel"),
        ("- func: twice(Tensor self) -> Tensor\n ", "-", 14, "", "needs 'func'"),
        ("func: twice(Tensor self) -> Tensor", "func: [1]", 14, "", "a schema.*got a list"),
        (TAGS, "[1]: 2", 15, "twice", "a name before the ':'"),
        (TAGS, "<<: 2", 15, "twice", "a mapping to merge"),
    ],
)
def test_a_wrong_declaration_is_refused_with_its_place(refuses, old, new, line, operator, message):
    refuses(changed(old, new), line, operator, message)


def test_a_name_that_is_taken_undoes_the_file_and_nothing_else(lib, refuses):
    lib.define("total(int n) -> int")
    refuses(FILE, 17, "total", "already defined")
    assert str(ops.total.schema) == "file::total(int n) -> int"


@pytest.mark.parametrize(
    ("content", "line", "message"),
    [
        ("func: f() -> ()\n", 1, "a list of declarations.*got a mapping"),
        ("- f() -> ()\n", 1, "expected a declaration"),
        ("- func: f() -> ()\n\ttags: a\n", 2, "not YAML.*spaces, not tabs"),
        ("- func:\xa0f() -> ()\n  tags: a\n", 2, "not YAML.*not no-break spaces"),
        ("- func: f() -> ()\n  tags: [a\n", 3, "not YAML"),
        ("\n- tags: *nowhere\n", 2, "no anchor &nowhere"),
        ("- &self [*self]\n", 1, "no anchor &self"),
        ("- !!python/name:os.getcwd ''\n", 1, "no use for the tag"),
        ("\n- func: f() -> ()".encode("utf-16-le"), 2, "Save the file as UTF-8"),
        ('\n- func: f(str s="é") -> ()'.encode("latin-1"), 2, "Save the file as UTF-8"),
        ("- " + "[" * 10**5, 1, "nest"),  # libyaml may be the first to say so
        ("- " * 10**5, 1, "nest at most 16"),
        ("- &0 []\n" + "".join(f"- &{i + 1} [*{i}]\n" for i in range(99)), 16, "nest at most 16"),
        ("- &0 []\n" + "".join(f"- &{i + 1} [{f'*{i},' * 10}]\n" for i in range(9)), 7, "aliases"),
        (f"- &a {'x' * 10**5}\n- [{'*a,' * 200}]", 2, "aliases are expanded"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_what_is_not_a_list_of_declarations_within_the_limits_is_refused(
    refuses, either_parser, content, line, message
):
    refuses(content, line, "", message)


def test_a_file_has_a_largest_size(refuses):
    refuses(b"#" * (nodes.MAX_BYTES + 1), 1, "", "at most 16,777,216 bytes")


@pytest.mark.parametrize(
    "content",
    [
        *(FILE.encode(name) for name in ("utf-8-sig", "utf-16", "utf-32", "cp1252")),
        ("\ufeff" + FILE).encode("utf-16-be"),
        *(FILE.replace("\n", end) for end in ("\r\n", "\r", "  \n", " # a comment\n", "\n\n")),
        *(changed("True", word) for word in ("true", "TRUE", "yes", "On", "'True'", "1")),
        changed(TAGS, "structured: no"),
        changed(TAGS, "use_c10_dispatcher: full\n  named_guard: False"),
        changed(TAGS, "exclude_from_c10_dispatcher: True\n  matches_jit_signature: True"),
        changed("CPU, MPS", "CPU ,MPS"),
        changed("CPU: total", "DefaultBackend: total"),
        changed("twice(Tensor self) -> Tensor", ">\n    twice(Tensor self)\n    -> Tensor"),
        changed("- func: total", "---\n- func: total"),
        changed(DELEGATE, "  <<: &to {structured_delegate: scale.out}\n").replace(
            DELEGATE, "  <<: [*to]\n"
        ),
        f"%YAML 1.1\n---\n{FILE}...\n",
        FILE.rstrip(),
        yaml.safe_dump(yaml.safe_load(FILE)[::-1], default_flow_style=True),
    ],
    ids=lambda content: "",
)
def test_a_file_loads_the_same_however_it_was_saved(load, either_parser, content):
    load(content)
    assert_loaded()


@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_lines_are_counted_as_an_editor_does(refuses, end):
    refuses(changed("tags", "tag").replace("\n", end).encode("utf-8-sig"), 15, "twice", "unknown")


@pytest.mark.parametrize("content", ["", "# nothing yet\n", "---\n", "[]"])
def test_a_file_may_declare_nothing(load, content):
    before = set(registry.operators)
    load(content)
    assert set(registry.operators) == before


def test_wrong_arguments_are_refused(lib, load, tmp_path):
    with pytest.raises(TypeError, match="path of a file, got int"):
        lib.load_yaml(0, KERNELS)
    with pytest.raises(TypeError, match="module or a mapping of kernels, got str"):
        load(FILE, "kernels")
    with pytest.raises(FileNotFoundError):
        lib.load_yaml(tmp_path / "absent.yaml", KERNELS)


def test_without_pyyaml_the_error_says_how_to_get_it(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "yaml", None)
    with pytest.raises(ImportError, match=r"needs PyYAML.*pip install PyYAML"):
        load(FILE)

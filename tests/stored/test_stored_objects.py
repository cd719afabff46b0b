"""Release 0.1 pickled these, by the names that its modules then had. The file never changes."""

import copyreg
import pickle
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

import tdispatch as td

STORED = Path(__file__).with_name("objects_written_by_0.1.pickle")


@pytest.fixture
def stored():
    return pickle.loads(STORED.read_bytes())


def test_a_spec_comes_back(stored):
    assert stored["spec"] == td.TensorSpec((2, 0, 3), "float32")


def test_schemas_come_back(stored):
    blur = 'img::blur.out(Tensor x, int[2] r=[1, 2], str? mode="wrap", *, Tensor(a!) out)'
    assert stored["schema"] == td.parse_schema(f"{blur} -> Tensor(a!)")
    loss = td.parse_schema("loss(Tensor x, int reduction=Mean) -> Tensor")
    assert stored["schema with a named default"] == loss


def test_an_export_error_comes_back_as_the_class_that_is_raised_today(stored):
    with pytest.raises(BufferError) as raised:
        memoryview(td.ones(2).requires_grad_())
    assert type(stored["export error"]) is raised.type
    assert stored["export error"].args == raised.value.args


@pytest.mark.parametrize(
    ("name", "classes", "words"),
    [
        ("autograd error", [td.AutogradError], ".numpy() would lose the gradient"),
        ("missing function error", [td.MissingKernelError, AttributeError], "has no erf"),
        ("opcheck error", [td.library.OpCheckError], "writes to 'x'"),
    ],
)
def test_other_errors_come_back(stored, name, classes, words):
    assert all(isinstance(stored[name], cls) for cls in classes)
    assert words in str(stored[name])


def test_a_tables_entry_and_a_formula_come_back(stored):
    assert str(stored["entry"].kernel) == "ufunc add (script.py:3)"
    assert stored["entry"].kernel.fn is np.add
    assert stored["formula"] is td.add.table()["AutogradCPU"].kernel.fn["x1"]


def test_public_functions_classes_and_methods_come_back_as_themselves(stored):
    assert {"tdispatch.is_grad_enabled", "tdispatch.Tensor.item"} <= set(stored["public"])
    for name, value in stored["public"].items():
        assert value is attrgetter(name.removeprefix("tdispatch."))(td), name


@pytest.mark.parametrize(
    ("value", "name"),
    [
        (td.TensorSpec((2,), "int8"), "TensorSpec"),
        (td.ExportError("no buffer"), "ExportError"),
        *((getattr(td, name), name) for name in ("Device", "KeySet", "is_grad_enabled")),
        *((getattr(td, name), name) for name in ("include_keys", "exclude_keys")),
    ],
)
def test_a_new_pickle_names_the_public_place(value, name, monkeypatch):
    monkeypatch.delitem(copyreg.dispatch_table, type(value), raising=False)  # Dask's, by tblib
    assert pickle.dumps(value, protocol=0).startswith(f"ctdispatch\n{name}\n".encode())
    assert repr(pickle.loads(pickle.dumps(value))) == repr(value)


def test_a_refusal_pickles_without_our_names(monkeypatch):
    monkeypatch.delitem(copyreg.dispatch_table, ValueError, raising=False)
    with pytest.raises(ValueError, match="do not broadcast") as raised:
        td.ones(2) + td.ones(3)
    assert b"tdispatch" not in pickle.dumps(raised.value)

"""The library's objects, made, copied and combined in ways that nobody intended."""

import contextlib
import contextvars
import copy
import importlib
import pickle
import pkgutil

import numpy as np
import pytest
from hostile import quietly

import tdispatch as td
from tdispatch._core.calls.dispatch import Kernel


def public_classes():
    leaf = td.ones((2, 2)).requires_grad_()
    modules = (td, td.library, td.autograd, td.backends)
    values = [getattr(module, name) for module in modules for name in module.__all__]
    values += [leaf, (leaf * 2).grad_fn, td.unstack(leaf)[0].grad_fn, td.add, td.add.default]
    values += [td.add.table(), td.explain(td.add, 1, 2), *vars(td.Tensor).values()]
    classes = {value if isinstance(value, type) else type(value) for value in values}
    found = {base for cls in classes for base in cls.__mro__ if "tdispatch" in repr(base)}
    return sorted(found, key=repr)


def attempt(fn, *args):
    with contextlib.suppress(Exception):
        return fn(*args)


@pytest.mark.parametrize("cls", public_classes(), ids=lambda cls: cls.__name__)
def test_an_object_that_skipped_its_init_only_raises(cls, x):
    def misuse():
        subclass = attempt(type, "Sub", (cls,), {"__del__": lambda self: attempt(repr, self)})
        blanks = [attempt(kind.__new__, kind) for kind in (cls, subclass or cls)]
        for blank in blanks:
            for fn in (repr, hash, len, list, copy.copy, copy.deepcopy, pickle.dumps, td.sin):
                attempt(fn, blank)
            attempt(td.asarray, [1.0], None, blank)
            attempt(td.sin.redispatch, blank, x)
            for other in (td.Tensor, td.KeySet, type(td.add), type(td.add.default)):
                attempt(setattr, blank, "__class__", other)
        for name in vars(cls):
            if name in ("__del__", "__enter__") or name.startswith("_") != name.endswith("__"):
                continue
            member = attempt(getattr, cls, name)
            for receiver in (*blanks, None, 1.5, np.ones(2)):
                attempt(getattr(member, "__get__", None), receiver, cls)
                for args in ((), (None,), (receiver,), (None, None)):
                    attempt(member, receiver, *args)

    with quietly():
        contextvars.copy_context().run(misuse)
    assert (x + x).tolist() == [2, 4, 6]


def test_every_compiled_method_checks_its_self():
    found = pkgutil.walk_packages(td._core.__path__, "tdispatch._core.")
    modules = [importlib.import_module(module.name) for module in found]
    classes = {v for module in modules for v in vars(module).values() if isinstance(v, type)}
    unchecked = [
        f"{cls.__name__}.{name}"
        for cls in classes - {td.Tensor}  # whose methods are functions that declare a Tensor
        for name, member in vars(cls).items()
        if type(member).__name__ == "cython_function_or_method"
    ]
    assert {"KeySet", "Adapted", "NativeKernel", "Reduction"} <= {cls.__name__ for cls in classes}
    assert unchecked == []


def test_a_tensor_keeps_its_class_and_its_class_keeps_its_methods(x):
    with pytest.raises(TypeError):
        x.__class__ = td.TensorSpec
    with pytest.raises(TypeError):
        td.Tensor.__add__ = None
    for cls in (td.Tensor, type(td.add.default)):
        with pytest.raises(TypeError):
            type("Sub", (cls,), {})


def test_a_blank_state_in_the_context_variable_still_reaches_a_backend(x):
    def call():
        with td.no_grad():
            context = contextvars.copy_context()
        (variable,) = [variable for variable in context if variable.name == "tdispatch"]
        variable.set(type(context[variable])())
        return x + x

    assert contextvars.copy_context().run(call).tolist() == [2, 4, 6]


@pytest.mark.parametrize("name", ["reshape", "add", "matmul", "upsample_nearest1d", "zeros_like"])
def test_a_table_hands_out_no_compiled_kernel(name, define, lib, every):
    op = define("f(str text) -> Tensor")
    for entry in td.library.get_operator(f"core::{name}").table().values():
        for kernel in filter(None, (entry.kernel, *entry.shadows)):
            assert not any(isinstance(field, Kernel) for field in kernel)
            with pytest.raises(TypeError, match="describes a table's entry"):
                lib.impl("f", kernel, "CPU")
            with pytest.raises(TypeError, match="describes a table's entry"):
                every.fallback(kernel, "CPU")
            with pytest.raises(TypeError):
                op.register_kernel("cpu", kernel)
    with pytest.raises(td.MissingKernelError):
        op("text")


def test_an_explanation_hands_out_no_compiled_kernel(define, lib, x):
    define("f(str text) -> Tensor")
    kernel = td.explain(td.reshape, x, (3,)).steps[-1].kernel
    assert kernel.fn is None
    with pytest.raises(TypeError, match="describes a table's entry"):
        lib.impl("f", kernel, "CPU")


def test_a_schema_that_was_put_together_by_hand_is_checked_like_text(lib):
    schema = td.parse_schema("f(Tensor x) -> Tensor")
    with pytest.raises(td.SchemaError):
        lib.define(schema._replace(arguments=schema.arguments * 2))


def test_a_scalar_kept_from_a_bare_backend_is_not_written_from_another_device(define):
    class Bare:
        shape, dtype = (), np.dtype(float)

    kept = []
    with td.register_backend("Bare", array_type=Bare):
        define("keep(Tensor a, Tensor b) -> ()", lambda a, b: kept.append(b), "Bare")(Bare(), 2.0)
    meta = td.empty((), device="meta")
    with pytest.raises(ValueError, match="one device"):
        td.add(meta, meta, out=kept[0])
    with pytest.raises(ValueError, match="one device"):
        td.ops.core.setitem(kept[0], (), meta)


def test_a_backend_whose_item_is_no_number_gives_no_scalar(define, box):
    value = td.asarray(box(1.0))
    value.array.values = np.array("text")
    with pytest.raises(TypeError, match="expects Scalar"):
        define("f(Scalar value) -> ()", lambda value: None)(value)


@pytest.mark.parametrize("result", [td.ones(3), np.ones(3)], ids=["tensor", "ndarray"])
def test_a_meta_kernel_cannot_return_data(define, result):
    op = define("f(Tensor x) -> Tensor", lambda x: result, "Meta")
    with pytest.raises(ValueError, match="called on meta, but its kernel returned a tensor on cpu"):
        op(td.empty(3, device="meta"))


def test_a_default_device_that_is_absent_fails_only_the_calls_that_use_it(define, monkeypatch):
    def absent(device_type):
        raise ValueError(f"the device {device_type!r} is not available")

    monkeypatch.setattr(td.backends.discovery, "_load", absent)
    monkeypatch.delitem(td.backends.registration.by_type, "cuda", raising=False)
    op = define('f(int n=1, Device d="cuda") -> str', lambda n, d: str(d), "")
    assert op(d="cpu") == op(2, "cpu") == "cpu"
    for args, kwargs in (((), {}), ((2,), {}), ((), {"n": 2})):
        with pytest.raises(ValueError, match="argument 'd': the device 'cuda' is not available"):
            op(*args, **kwargs)
    with pytest.raises(ValueError, match="cdua"):
        define('g(Device d="cdua") -> str')

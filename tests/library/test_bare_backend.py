import numpy as np
import pytest
from scratch import Box, register_box

import tdispatch as td


def test_an_extension_overrides_empty_by_name_for_its_own_backend(box, every):
    with pytest.raises(td.MissingKernelError, match="core::empty has no kernel for Box"):
        td.empty(2, device="box")

    @td.library.impl("core::empty", "box", lib=every)
    def empty(shape, dtype, device):
        return Box(np.full(shape, 7, dtype))

    made = td.empty((2,), dtype=td.int8, device="box")
    assert (made.device, made.dtype, made.array.values.tolist()) == ("box", td.int8, [7, 7])
    assert td.empty_like(made).device == "box"
    assert td.empty(2).device == "cpu"


def test_a_backends_array_goes_in_and_out_without_a_copy(box, every):
    seen = []

    def add(x1: Box, x2: Box):
        seen.extend([x1, Box(x1.values + x2.values)])
        return seen[-1]

    every.impl("core::add", add, "Box")
    array = Box([1.0, 2.0])
    result = td.asarray(array) + 1
    assert seen == [array, result.array]
    assert result.to_device("cpu").tolist() == [2, 3]


def test_without_from_host_and_to_host_no_data_moves(x):
    with td.register_backend("Box", array_type=Box):
        with pytest.raises(TypeError, match="no from_host"):
            x.to_device("box")
        with pytest.raises(TypeError, match="no to_host"):
            td.asarray(Box([1.0])).to_device("cpu")


def test_a_kernel_waits_for_a_backend_whose_name_is_known(define):
    op = define("f(Tensor x) -> str", lambda x: "XLA", "XLA")
    with td.register_backend("XLA", array_type=Box):
        assert op(Box([1.0])) == "XLA"


def test_a_tensor_that_outlives_its_backend_reaches_no_other(define):
    op = define("f(Tensor x) -> int", lambda x: 1, "")
    with register_box():
        old = td.asarray(Box([1.0]))
        assert op(old) == 1
    with pytest.raises(TypeError, match="No backend has this array type"):
        op(Box([1.0]))
    with register_box(), pytest.raises(td.RegistrationError, match="Box, was closed"):
        op(old)


@pytest.mark.parametrize(
    ("name", "array_type", "words"),
    [
        ("BOX", type("Other", (), {}), "already a key"),
        ("Other", Box, "already the array type"),
        ("Other", list, "can't be"),
    ],
)
def test_a_backend_that_clashes_is_refused(box, name, array_type, words):
    with pytest.raises(td.RegistrationError, match=words):
        td.register_backend(name, array_type=array_type)
    assert td.asarray(Box([1.0])).device == "box"


def test_backward_runs_by_a_fallback_alone_where_no_data_can_move(every):
    def fallback(op, *args, **kwargs):
        kwargs.pop("device", None)
        return Box(op(*(x.values if isinstance(x, Box) else x for x in args), **kwargs).numpy())

    with td.register_backend("Box", array_type=Box):
        every.fallback(fallback, "Box", arrays=True)
        w = td.asarray(Box([1.0, 2.0]), requires_grad=True)
        td.sum(td.sin(w) * 2).backward()
        assert w.grad.array.values == pytest.approx(2 * np.cos([1, 2]))

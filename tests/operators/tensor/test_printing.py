import numpy as np
import pytest

import tdispatch as td

ARRAYS = [
    np.array(1.5),
    np.array(0.1, np.float32),
    np.array([1, 2]),
    np.array([True]),
    np.array([1j]),
    np.array([1.5, np.nan], np.float16),
    np.empty(0),
    np.empty((0, 3), int),
    np.arange(2000, dtype=np.uint16),
]


@pytest.mark.parametrize("array", ARRAYS)
def test_repr_and_str_read_as_numpys(array):
    x = td.asarray(array)
    assert repr(x).split() == repr(array).replace("array", "Tensor").split()
    assert str(x) == f"{x}" == str(array)


def test_rows_line_up_and_print_options_hold():
    with np.printoptions(precision=2):
        assert repr(td.eye(2) / 3) == "Tensor([[0.33, 0.  ],\n        [0.  , 0.33]])"


def test_a_tensor_that_requires_grad_prints_and_says_so():
    x = td.asarray(2.0, requires_grad=True)
    assert repr(x) == "Tensor(2., requires_grad=True)"
    assert repr(x * x) == f"Tensor(4., grad_fn={(x * x).grad_fn!r})"
    assert (str(x), f"{x:6.2f}") == ("2.0", "  2.00")


def test_a_format_is_for_one_number():
    assert f"{td.asarray(255):x}" == "ff"
    with pytest.raises(TypeError, match=r"0-d.*\(2,\)"):
        format(td.ones(2), ".2f")


def test_another_device_prints_its_values_and_its_name(strict):
    assert repr(td.asarray([1, 2], device=strict)) == "Tensor([1, 2], device='strict')"


def test_a_tensor_without_values_prints_its_shape_and_dtype(boxed):
    for x in (td.zeros((), device="meta"), boxed(0.0)):
        expected = f"Tensor(..., shape=(), dtype=float64, device='{x.device}')"
        assert repr(x) == str(x) == f"{x:.2f}" == expected


def test_printing_does_not_compute_on_a_lazy_backend(boxed):
    computed = []
    x = boxed(1.0, lazy=True, to_host=lambda box: computed.append(box) or box.values)
    assert repr(x) == str(x) == f"{x:.1f}"
    assert not computed
    assert (x.item(), len(computed)) == (1.0, 1)

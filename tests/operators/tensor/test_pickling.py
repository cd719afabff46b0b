import copy
import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tdispatch as td

ARRAYS = [
    np.array(True),
    np.empty((0, 2), np.uint8),
    np.arange(12, dtype=np.float16).reshape(3, 4).T[::-1],
    np.broadcast_to(np.complex64(1j), (2, 3)),
]
STORED = (
    b"\x80\x04\x95u\x00\x00\x00\x00\x00\x00\x00\x8c\x11tdispatch.library\x94\x8c\x0cget_ope"
    b"rator\x94\x93\x94\x8c\rcore::asarray\x94\x85\x94R\x94(\x8c\x05numpy\x94\x8c\x07n"
    b"darray\x94\x93\x94K\x02\x85\x94\x8c\x03<f4\x94C\x08\x00\x00\x80?\x00\x00\x00@\x94\x87\x94R\x94N\x8c\x03cpu"
    b"\x94\x88\x88t\x94R\x94."
)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize("array", ARRAYS)
def test_a_pickle_gives_a_writable_tensor_with_the_same_values(array, protocol):
    x = pickle.loads(pickle.dumps(td.asarray(array), protocol))
    assert_array_equal(x.numpy(), array, strict=True)
    assert x.numpy().flags.writeable


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("device", ["cpu", "meta", "strict"])
def test_dtype_device_and_requires_grad_survive(duplicate, device, strict):
    x = td.asarray([1, 2], "float32", device, requires_grad=True)
    with td.no_grad():
        first, second = duplicate([x, x])
    assert first is second is not x
    assert repr(first) == repr(x)
    first.sum().backward()
    assert x.grad is None


def test_a_huge_meta_tensor_pickles_in_a_few_bytes():
    data = pickle.dumps(td.empty((10**6, 10**6), device="meta"))
    assert len(data) < 300
    assert pickle.loads(data).shape == (10**6, 10**6)


def test_a_pickle_names_only_what_is_public():
    names = set()

    class Spy(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    Spy(io.BytesIO(pickle.dumps([td.ones(2), td.Tensor]))).load()
    assert names == {"tdispatch.library.get_operator", "tdispatch.Tensor", "numpy.ndarray"}


def test_a_pickle_of_the_first_release_still_opens():
    assert repr(pickle.loads(STORED)) == "Tensor([1., 2.], dtype=float32, requires_grad=True)"


@pytest.mark.parametrize("fn", [pickle.dumps, copy.deepcopy])
def test_a_tensor_that_has_a_grad_fn_is_refused(fn):
    x = td.asarray([1.0], requires_grad=True)
    for result in (x * 2, x[:]):
        with pytest.raises(td.AutogradError, match=r"grad_fn.*detach"):
            fn(result)


def test_a_deep_copy_has_its_own_values_and_its_own_grad():
    x = td.asarray([1.0], requires_grad=True)
    (x * 3).sum().backward()
    other = copy.deepcopy(x)
    with td.no_grad():
        other += 1
    other.grad += 1
    assert (x.item(), x.grad.item(), other.item(), other.grad.item()) == (1, 3, 2, 4)


def test_a_shallow_copy_has_its_own_values_and_passes_gradients_on():
    x = td.asarray([1.0], requires_grad=True)
    other = copy.copy(x)
    other *= 3
    other.sum().backward()
    assert (x.item(), x.grad.item()) == (1, 3)


def test_a_bare_backends_tensor_can_be_copied_but_pickles_only_with_to_host(boxed):
    x = boxed([1.0])
    for other in (copy.copy(x), copy.deepcopy(x)):
        assert other.array.values is not x.array.values
        assert other.array.values == 1
    with pytest.raises(TypeError, match="to_host"):
        pickle.dumps(x)

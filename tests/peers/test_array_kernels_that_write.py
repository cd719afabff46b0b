import numpy as np
import pytest

import tdispatch as td


@pytest.fixture
def lib():
    with td.library.Library("writing", "DEF") as library:
        yield library


@pytest.mark.parametrize("device", ["dask", "jax"])
def test_a_write_that_only_rebinds_the_kernels_variable_is_refused(lib, device):
    @td.library.custom_op("writing::double_", mutates_args=["x"], lib=lib)
    def double_(x: np.ndarray) -> None:
        x *= 2

    x = td.ones(2, dtype="float32", device=device)
    with pytest.raises(TypeError, match=r"writing::double_ writes to 'x'.*takes Tensors"):
        double_(x)

    @double_.register_kernel(device, lib=lib)
    def _(x: td.Tensor) -> None:
        x *= 2

    double_(x[1:])
    assert x.tolist() == [1, 2]


def test_an_assignment_to_a_dask_array_is_a_write(lib):
    @td.library.custom_op("writing::double_", mutates_args=["x"], lib=lib)
    def double_(x: np.ndarray) -> None:
        x[...] = x * 2

    x = td.ones(2, device="dask")
    before = x.copy()
    double_(x[1:])
    double_(x)
    assert (x.tolist(), before.tolist()) == ([2, 4], [1, 1])

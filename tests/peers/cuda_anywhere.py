"""Tests that run unchanged on a GPU. `test_cuda.py` runs them."""

import gpu  # noqa: F401 (before CuPy)

# isort: split
import cupy
import numpy as np
import pytest
import scipy.special
from backends import programs
from documents import ROOT, blocks
from replays import assert_program_replays

import tdispatch as td


def on_gpu(values, dtype=None):
    return td.asarray(values, dtype, device="cuda")


@pytest.fixture
def lib():
    with td.library.Library("mine", "DEF") as lib:
        yield lib


def test_a_cupy_array_loads_the_backend_and_is_shared():
    array = cupy.zeros(2)
    x = td.asarray(array)
    x += 1
    assert (x.device, x.array is array, array.tolist()) == ("cuda:0", True, [1, 1])
    assert "cuda" in td.backends.available()


def test_data_does_not_move_unasked():
    with pytest.raises(ValueError, match=r"cuda:0.*cpu"):
        on_gpu([1.0]) + np.ones(1)
    with pytest.raises(TypeError, match="to_device"):
        np.asarray(on_gpu([1.0]))


def test_random_programs_of_views_and_writes_do_what_they_do_in_numpy():
    for seed in range(60):
        programs.check_program("cuda", seed)


def test_gradients_flow_through_views_and_writes():
    found = programs.gradient_through_writes("cuda")
    assert found.tolist() == pytest.approx(programs.expected_gradient_through_writes())


def test_a_write_from_an_overlapping_view_reads_the_old_values():
    x = on_gpu([1.0, 2, 3, 4])
    x[1:] = x[:-1]
    assert x.tolist() == [1, 1, 2, 3]
    x[[3, 0]] = x[2:]
    assert x.tolist() == [3, 1, 2, 2]


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int64", "float16", "complex64"])
def test_repeated_indices_add_up_in_every_kind_of_dtype(dtype):
    x, expected = on_gpu([0, 1], dtype), np.array([0, 1], dtype)
    td.ops.core.scatter_add_(x, [on_gpu([0, 0, 1])], on_gpu([1, 1, 1], dtype))
    np.add.at(expected, [0, 0, 1], np.ones(3, dtype))
    assert x.tolist() == expected.tolist()


def test_a_host_index_is_checked_and_one_on_the_device_wraps():
    x = on_gpu([1.0, 2.0])
    with pytest.raises(IndexError, match="out of bounds"):
        x[[2]]
    assert x[on_gpu([2])].tolist() == [1]


def test_an_elementwise_kernel_is_a_kernel(lib):
    axpy = cupy.ElementwiseKernel("T x, T y, float64 a", "T z", "z = a * x + y", "axpy")
    lib.define("axpy(Tensor x, Tensor y, *, float a=2) -> Tensor")
    lib.impl("axpy", axpy, "CUDA")
    assert td.ops.mine.axpy(on_gpu([1.0]), 3).tolist() == [5]
    assert td.ops.mine.axpy.table()["CUDA"].kernel.name == "axpy"


def test_an_elementwise_kernel_serves_every_form_of_a_structured_operator(lib):
    @td.library.structured("mine::cube(Tensor x) -> Tensor", inplace=True, lib=lib)
    def cube(x):
        return td.TensorSpec(x.shape, x.dtype)

    cube.register_kernel("cuda")(cupy.ElementwiseKernel("T x", "T y", "y = x * x * x", "cube"))
    x = on_gpu([1.0, 2.0])
    assert cube(x).tolist() == [1, 8]
    td.ops.mine.cube_(x[1:])
    assert x.tolist() == [1, 8]


def test_a_raw_kernel_is_launched_from_a_function(lib):
    source = """extern "C" __global__ void shift(const double* x, double* out, long long n) {
        long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
        if (i < n) out[i] = x[(i + 1) % n];
    }"""
    raw = cupy.RawKernel(source, "shift")
    lib.define("shift(Tensor x) -> Tensor")
    with pytest.raises(td.RegistrationError, match="needs a grid and a block"):
        lib.impl("shift", raw, "CUDA")

    def shift(x: cupy.ndarray) -> cupy.ndarray:
        out = cupy.empty(x.shape)
        raw((-(-x.size // 32),), (32,), (cupy.ascontiguousarray(x), out, x.size))
        return out

    lib.impl("shift", shift, "CUDA")
    assert td.ops.mine.shift(on_gpu([1.0, 2, 3])[::-1]).tolist() == [2, 1, 3]


def test_a_ufunc_of_scipys_runs_as_cupys_own_or_is_refused(lib):
    erf = td.library.elementwise("mine::erf", scipy.special.erf, lib=lib)
    assert erf(on_gpu([0.5])).item() == pytest.approx(scipy.special.erf(0.5))
    owens = td.library.elementwise("mine::owens", scipy.special.owens_t, lib=lib)
    with pytest.raises(td.MissingKernelError, match="CuPy has no function for the ufunc owens_t"):
        owens(on_gpu([0.5]), 1)


def test_the_manuals_cuda_examples_run():
    found = [block for block in blocks(ROOT / "docs" / "backends.md") if {*block.needs} <= {"cupy"}]
    assert any(block.needs for block in found)
    exec("\n".join(line for block in found for line in block.code), {"__name__": "page"})


class Foreign:
    """Another library's array, with just the attributes that are named."""

    def __init__(self, array, *names):
        vars(self).update({name: getattr(array, name) for name in names}, owner=array)


def test_the_cuda_array_interface_shares_memory_both_ways():
    x = on_gpu([1.0, 2.0, 3.0])
    cupy.asarray(x[::2])[1] = 7
    td.asarray(Foreign(x.array, "__cuda_array_interface__"))[0] = 5
    assert x.tolist() == [5, 2, 7]
    assert td.broadcast_to(x, (2, 3)).__cuda_array_interface__["data"] == (x.array.data.ptr, True)
    assert not hasattr(td.ones(1), "__cuda_array_interface__")


def test_dlpack_shares_memory_both_ways():
    x = on_gpu([1.0, 2.0])
    cupy.from_dlpack(x)[1] = 7
    td.from_dlpack(Foreign(x.array, "__dlpack__", "__dlpack_device__"))[0] = 5
    assert (x.tolist(), x.__dlpack_device__()) == ([5, 7], (2, 0))


@pytest.mark.parametrize("leave", [cupy.asarray, cupy.from_dlpack])
def test_no_way_out_drops_a_gradient(leave):
    with pytest.raises(td.AutogradError, match="detach"):
        leave(on_gpu([1.0]).requires_grad_())


def test_writes_views_and_gradients_are_replayed():
    assert_program_replays(0, "cuda", steps=5)

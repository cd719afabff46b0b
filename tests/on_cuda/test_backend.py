"""What the backend does as any other, and users' own kernels."""

import cupy
import numpy as np
import pytest
from backends import programs
from documents import ROOT, blocks

import tdispatch as td


def on_gpu(values, dtype=None):
    return td.asarray(values, dtype, device="cuda")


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
    special = pytest.importorskip("scipy.special", reason="needs SciPy")
    erf = td.library.elementwise("mine::erf", special.erf, lib=lib)
    assert erf(on_gpu([0.5])).item() == pytest.approx(special.erf(0.5))
    owens = td.library.elementwise("mine::owens", special.owens_t, lib=lib)
    with pytest.raises(td.MissingKernelError, match="CuPy has no function for the ufunc owens_t"):
        owens(on_gpu([0.5]), 1)


def test_a_ufunc_of_numpys_that_is_no_built_in_runs_as_cupys_own(lib):
    modf = td.library.elementwise("mine::modf", np.modf, lib=lib)
    assert [x.tolist() for x in modf(on_gpu([[1.5, -2.25]]).T)] == [[[0.5], [-0.25]], [[1], [-2]]]


def test_the_manuals_cuda_examples_run():
    found = blocks(ROOT / "docs" / "cuda.md")
    assert any(block.needs for block in found)
    exec("\n".join(line for block in found for line in block.code), {"__name__": "page"})


@pytest.mark.parametrize("stack", [(), (2,)])
def test_a_system_with_no_right_side_has_an_empty_solution(stack):
    a = on_gpu(np.broadcast_to(np.eye(3), (*stack, 3, 3)))
    assert td.linalg.solve(a, td.ones((*stack, 3, 0), device="cuda")).shape == (*stack, 3, 0)


@pytest.mark.parametrize("name", ["irfft", "hfft"])
@pytest.mark.parametrize("n", [None, 1, 3, 4, 5, 6, 9])
def test_the_imaginary_parts_at_0_and_at_the_nyquist_frequency_are_ignored(name, n):
    values = np.array([[1 + 2j, 2 - 1j], [3 + 4j, 1j], [-1 + 5j, 2 + 2j], [2 - 3j, 4 + 1j]])
    x = on_gpu(values)
    found = getattr(td.fft, name)(x, n, 0).tolist()
    np.testing.assert_allclose(found, getattr(np.fft, name)(values, n, 0), atol=1e-13)
    assert x.tolist() == values.tolist()


def test_a_long_sum_of_float16_adds_up_in_float32():
    assert td.sum(td.full(5000, 0.5, "float16", device="cuda")).item() == 2500


@pytest.mark.parametrize("shape", [(40, 35), (2, 35, 40)])
def test_matrices_too_large_for_the_batched_routines_are_factored(shape):
    values = np.random.default_rng(0).normal(size=shape)
    u, s, vh = td.linalg.svd(on_gpu(values), full_matrices=False)
    q, r = td.linalg.qr(on_gpu(values))
    for product in ((u * s[..., None, :]) @ vh, q @ r):
        np.testing.assert_allclose(product.tolist(), values, atol=1e-11)

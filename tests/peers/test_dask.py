import re
import warnings
from contextlib import suppress

import dask
import dask.array as da
import distributed
import numpy as np
import pytest
import scipy.special
from backends import programs
from peers.processes import ROOT, python
from replays import assert_program_replays

import tdispatch as td
from tdispatch.testing import checks
from tdispatch.testing.cases import built_in_names, case_for
from tdispatch.testing.outcomes import on_device, run

VALUES = np.linspace(-1, 1, 12).reshape(4, 3)


def blocked(values=VALUES):
    return td.asarray(da.from_array(values, chunks=2))


@pytest.fixture
def computed():
    """A list with an item for each time that Dask computes."""
    calls = []

    def counting(graph, keys, **options):
        calls.append(keys)
        return dask.get(graph, keys, **options)

    with dask.config.set({"scheduler": counting, "array.chunk-size": "64B"}):
        yield calls


@pytest.fixture
def lib():
    with td.library.Library("mine", "DEF") as lib:
        yield lib


def test_no_built_in_computes_forward_or_backward(computed):
    def computes(case):
        def call(sample):
            if run(case.op, on_device(sample(), "cpu")).error is None:
                function, inputs = checks.as_function(case, on_device(sample(), "dask"))
                for y in function(*(x.copy() for x in inputs)):
                    if y.requires_grad:
                        y.backward(td.ones_like(y), retain_graph=True)
            return True

        computed.clear()
        with suppress(td.MissingKernelError):
            checks.each_call(case, ["float64"], 1, call, smooth=True)
        return bool(computed)

    with warnings.catch_warnings(action="ignore"):
        found = {name for name in built_in_names() if computes(case_for(name))}
    assert found == {"allclose", "to_device", "transfer"}  # the first returns a bool


def test_only_asking_for_values_computes(computed):
    x = blocked()
    x[x > 0] = 1
    x[1:][::-1] += 2
    total = x[td.argmax(x[:, 0])].sum()
    assert "dask" in repr(x)
    assert not computed
    assert (total.item(), bool(total), total.to_device("cpu").device) == (9, True, "cpu")
    assert len(computed) == 3


def test_several_tensors_are_computed_at_once_and_come_back_on_the_cpu(computed):
    x = blocked()
    found = dask.compute({"double": x * 2, "sum": x[0].sum()})[0]
    assert len(computed) == 1
    assert [(type(y), y.device) for y in found.values()] == [(td.Tensor, "cpu")] * 2
    np.testing.assert_array_equal(found["double"], VALUES * 2)
    np.testing.assert_array_equal(found["sum"], VALUES[0].sum())


def test_a_write_to_a_computed_tensor_does_not_reach_the_graph():
    x = td.asarray([1.0, 2.0], device="dask")
    (kept,) = dask.persist(x + 0)
    for lazy in (x, kept):
        dask.compute(lazy)[0][0] = lazy.to_device("cpu")[1] = 9
        assert lazy.tolist() == [1, 2]


def test_a_persisted_tensor_stays_on_dask_and_is_not_computed_again():
    seen = []
    array = da.ones(4, chunks=2).map_blocks(lambda x: seen.append(x) or x, meta=np.ones(0))
    (kept,) = dask.persist(td.asarray(array) * 2)
    assert (kept.device, kept.sum().item(), kept.tolist(), len(seen)) == ("dask", 8, [2] * 4, 2)


@pytest.mark.parametrize("leave", [dask.compute, dask.persist, dask.delayed(abs), dask.optimize])
def test_the_collection_protocol_does_not_drop_a_gradient(leave):
    with pytest.raises(td.AutogradError, match="detach"):
        leave(blocked().requires_grad_() * 2)


def test_a_cpu_tensor_is_no_collection():
    x = td.asarray([1.0], requires_grad=True)
    assert dask.is_dask_collection(blocked())
    assert not dask.is_dask_collection(x)
    assert not isinstance(x, dask.typing.DaskCollection)
    assert dask.compute(x)[0] is x


def test_random_programs_of_views_and_writes_do_what_they_do_in_numpy(computed):
    for seed in range(30):
        programs.check_program("dask", seed)


def test_gradients_flow_through_views_and_writes(computed):
    found = programs.gradient_through_writes("dask")
    assert not computed
    assert found.tolist() == pytest.approx(programs.expected_gradient_through_writes())


def test_a_write_leaves_the_callers_dask_array_alone_or_is_refused():
    array = da.zeros(2)
    x = td.asarray(array)
    x[0] = 1
    assert (x.tolist(), array.compute().tolist()) == ([1, 0], [0, 0])
    with pytest.raises(TypeError, match="can't be changed in place"):
        td.add(array, 1, out=array)


def test_an_index_on_dask_is_checked_when_it_is_computed():
    picked = blocked()[td.asarray([0], device="dask"), td.asarray([3], device="dask")]
    with pytest.raises(IndexError, match="3 is out of bounds for axis 1"):
        picked.tolist()


def test_unknown_sizes_are_refused():
    x = blocked()
    with pytest.raises(td.MissingKernelError, match="Dask is lazy"):
        x[x > 0]
    with pytest.raises(ValueError, match="known sizes"):
        td.asarray(x.array[x.array > 0])
    np.testing.assert_array_equal(x[VALUES > 0].tolist(), VALUES[VALUES > 0])


def test_a_cpu_kernel_does_not_run_by_blocks_unasked(lib):
    lib.define("centre(Tensor x) -> Tensor")
    lib.impl("centre", lambda x: x - x.mean(), "CPU")
    with pytest.raises(td.MissingKernelError, match="no kernel for Dask"):
        td.ops.mine.centre(blocked())


def test_a_structured_kernel_that_assigns_to_out_serves_every_form(lib):
    @td.library.structured("mine::bump(Tensor x) -> Tensor", inplace=True, lib=lib)
    def bump(x):
        return td.TensorSpec(x.shape, x.dtype)

    @bump.register_kernel("dask", lib=lib)
    def _(x: da.Array, *, out: da.Array) -> None:
        out[...] = x + 1

    x = td.zeros(3, device="dask")
    td.ops.mine.bump_(x[:1])
    bump(td.ones(1, device="dask"), out=x[2:])
    assert bump(x).tolist() == [2, 1, 3]


def test_a_ufunc_with_two_results_and_one_with_a_number_run_by_blocks(lib, computed):
    sici = td.library.elementwise("mine::sici", scipy.special.sici, lib=lib)
    xlogy = td.library.elementwise("mine::xlogy", scipy.special.xlogy, lib=lib)
    found = [*sici(blocked()), xlogy(blocked(), 2)]
    assert not computed
    expected = [*scipy.special.sici(VALUES), scipy.special.xlogy(VALUES, 2)]
    np.testing.assert_array_equal(dask.compute(*found), expected)


def test_users_operators_and_their_gradients_run_on_workers_that_never_defined_them(lib):
    erf = td.library.elementwise("mine::erf", scipy.special.erf, lib=lib)
    erf.register_derivative(x=lambda grad, x: grad * 2 / np.sqrt(np.pi) * td.exp(-x * x))

    @td.library.custom_op("mine::process", device_types="dask", lib=lib)
    def process(x: da.Array) -> da.Array:
        def pid(block):
            import os

            return np.full(block.shape, os.getpid())

        return x.map_blocks(pid, dtype=int)

    x = blocked().requires_grad_()
    td.sum(erf(x)[[0, 0, 3]]).backward()
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        cluster.get_client() as client,
    ):
        gradient, pids = dask.compute(x.grad, process(x.detach()))
        kept = client.persist(erf(x.detach()))
        values = client.compute(kept).result()
        workers = {worker.pid for worker in cluster.workers.values()}
    assert len(workers) == 2
    assert set(pids.ravel().tolist()) <= workers
    np.testing.assert_array_equal(values, scipy.special.erf(VALUES))
    slope = 2 / np.sqrt(np.pi) * np.exp(-(VALUES**2))
    np.testing.assert_allclose(gradient, slope * [[2], [0], [0], [1]])


def test_the_example_takes_a_gradient_over_more_data_than_the_workers_hold():
    done = python(ROOT / "examples" / "larger_than_memory.py")
    assert done.returncode == 0, done.stderr
    data, memory, loss, _, slope, _ = map(float, re.findall(r"-?\d+\.\d+", done.stdout))
    assert data > 3 * memory
    assert (loss, slope) == pytest.approx((np.log(2), -1 / np.sqrt(2 * np.pi)), abs=2e-3)
    assert "memory budget" not in done.stderr  # what Dask says when it kills a worker


def test_the_gradient_of_a_complex_norm_is_quiet_at_an_element_of_zero():
    x = td.asarray([0, 3, 4j], device="dask", requires_grad=True)
    (found,) = td.autograd.grad(td.linalg.vector_norm(x), x)
    assert found.tolist() == pytest.approx([0, 0.6, 0.8j])


def test_writes_views_and_gradients_are_replayed():
    assert_program_replays(0, "dask", steps=5)


def test_jvp_checks_a_lazy_derivative_too_and_does_not_blame_it_for_our_hooks():
    class HalfDetached(td.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            return grad + grad.detach()

    def slope(x):
        return td.grad(lambda x: td.linalg.det(td.eye(3, device=x.device) + x[:, None] * x))(x)

    x, v = (td.asarray(row, device="dask") for row in VALUES[:2])
    with pytest.raises(td.AutogradError, match="HalfDetached"):
        td.jvp(HalfDetached.apply, (x,), (v,))
    found = td.jvp(slope, (x,), (v,))[1].to_device("cpu")
    np.testing.assert_allclose(found, 2 * VALUES[1])


@pytest.mark.parametrize("name", ["cholesky", "det", "eigvalsh", "inv"])
def test_a_square_matrix_may_be_cut_differently_along_its_axes(name):
    values = VALUES @ VALUES.T + np.eye(4)
    found = getattr(td.linalg, name)(td.asarray(da.from_array(values, chunks=(4, 2))))
    assert np.allclose(found.tolist(), getattr(np.linalg, name)(values))


def test_equal_data_from_the_host_has_one_token_and_other_data_another():
    def token(values):
        return dask.tokenize.tokenize(td.asarray(values, device="dask") + 1)

    assert token(VALUES) == token(VALUES.copy()) == token(np.asfortranarray(VALUES))
    others = (VALUES, VALUES + 1, VALUES.reshape(3, 4), VALUES.view("int64"))
    others += (np.array(np.nan), np.array(-np.nan))
    assert len(set(map(token, others))) == len(others)


def test_the_profiler_and_the_benchmark_say_that_nothing_is_computed(computed):
    with td.profile() as profile:
        blocked() + 1
    remark = "; Dask is lazy, and its computing is not timed"
    assert profile.table().splitlines()[0].endswith(remark)
    assert str(td.benchmark(td.negative, blocked())).splitlines()[0].endswith(remark)
    assert not computed

"""Several devices. What takes `machine` only the stand-in can see, and it has two."""

import pickle
import warnings
from contextlib import suppress

import cupy
import numpy as np
import pytest

import tdispatch as td
from tdispatch.testing import checks
from tdispatch.testing.cases import built_in_names, case_for
from tdispatch.testing.outcomes import on_device, run

VALUES = np.arange(6.0).reshape(2, 3)


def owner(x):
    return cupy.cuda.runtime.pointerGetAttributes(x.detach().array.data.ptr).device


def test_a_call_runs_on_its_tensors_device_and_leaves_the_current_one_alone(machine):
    x = td.asarray(VALUES, device="cuda:1", requires_grad=True)
    before = machine.launches.copy()
    y = td.tanh(x) * 2
    y[0] = 1
    td.sum(y[[1, 1]]).backward()
    assert set(machine.launches - before) == {1}
    assert (owner(y), owner(x.grad), machine.current_device) == (1, 1, 0)


def test_cuda_without_a_number_is_the_current_device(second_gpu):
    with cupy.cuda.Device(1):
        x = td.zeros(1, device="cuda")
    assert (x.device, owner(x), td.zeros(1, device="cuda").device) == ("cuda:1", 1, "cuda:0")
    assert owner(pickle.loads(pickle.dumps(x))) == 1
    with pytest.raises(ValueError, match="no device cuda:99"):
        x.to_device("cuda:99")
    with pytest.raises(ValueError, match=r"cuda:1.*cuda:0"):
        x + x.to_device("cuda:0")


def test_a_result_that_is_not_in_c_order_is_made_on_its_own_device(second_gpu):
    x = td.asarray(VALUES, device="cuda:1").T + 1
    view = x.T.reshape(-1)
    x[0, 0] = 9
    assert (owner(view), view.tolist()) == (1, [9, 2, 3, 4, 5, 6])


def test_a_move_between_devices_goes_by_neither_the_host_nor_a_wait(machine):
    x = td.asarray(VALUES, device="cuda:0", requires_grad=True)
    copies, waits = machine.copies.copy(), machine.waits
    moved = x.T[::-1].to_device("cuda:1")
    assert (machine.copies - copies, machine.waits) == ({(0, 1): 1}, waits)
    td.sum(moved * moved).backward()
    assert (owner(moved), moved.tolist()) == (1, VALUES.T[::-1].tolist())
    assert (owner(x.grad), x.grad.tolist()) == (0, (2 * VALUES).tolist())
    assert td.zeros(0, device="cuda:0").to_device("cuda:1").shape == (0,)


def test_a_jitted_run_and_its_undoing_are_on_their_tensors_device(second_gpu):
    @td.jit(strict=True)
    def step(x):
        x += x * x + 1
        return td.sqrt(x - 3) if x[0] > 100 else -x * 2

    x = td.asarray([0.0, 1], device=second_gpu)
    found = [step(x).tolist()[0] for _ in range(5)]
    assert found == pytest.approx([-2, -6, -26, 180**0.5, (183**2 + 181) ** 0.5])
    assert (step.replays > 0, cupy.cuda.runtime.getDevice()) == (True, 0)


def test_a_replay_minds_which_device_is_current(second_gpu):
    jitted, x = td.jit(lambda x: x.to_device("cuda") * 2 + 1, strict=True), td.ones(2)
    for index in (0, 1):
        with cupy.cuda.Device(index):
            assert [jitted(x).device.index for _ in range(3)] == [index] * 3
    assert jitted.replays == 2


def test_no_built_in_waits_for_the_device_unless_values_decide_its_shape(machine):
    """On the device that is not current, so that a call without a guard fails too."""

    def waits(case):
        def call(sample):
            if run(case.op, on_device(sample(), "cpu")).error is None:
                function, inputs = checks.as_function(case, on_device(sample(), "cuda:1"))
                for y in function(*(x.copy() for x in inputs)):
                    if y.requires_grad:
                        y.backward(td.ones_like(y), retain_graph=True)
            return True

        before = machine.waits
        with suppress(td.MissingKernelError):
            checks.each_call(case, ["float64"], 1, call, smooth=True)
        return machine.waits > before

    cases = [case for case in map(case_for, built_in_names()) if not case.reads_values]
    with warnings.catch_warnings(action="ignore"):
        assert [case.name for case in cases if waits(case)] == []
    before = machine.waits
    td.nonzero(td.ones(2, device="cuda"))
    assert machine.waits > before

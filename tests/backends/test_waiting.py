"""The profiler and the benchmark on a backend whose work outlasts its calls, and reads from one."""

import json
import time
from contextlib import contextmanager

import pytest
from backends import libraries

import tdispatch as td


def title_of(table):
    return str(table).splitlines()[0]


def test_the_profiler_charges_a_call_for_its_work(tmp_path):
    queued = []

    def synchronize(_array):
        while queued:
            time.sleep(queued.pop())

    def slow_sin(x):
        queued.append(0.02)
        return x * 1

    with libraries.strict(synchronize=synchronize, overrides={"sin": slow_sin}):
        x = td.ones(2, device="toy")
        with td.profile() as waiting:
            td.sin(x)
        assert (queued, waiting.rows()[0].own >= 0.02) == ([], True)
        with td.profile(wait=False) as hurrying:
            td.sin(x)
        assert queued == [0.02]
    assert title_of(waiting.table()).endswith("; waiting for Toy")
    assert title_of(hurrying.table()).endswith("; host time alone, without waiting for Toy")
    hurrying.export_chrome_trace(tmp_path / "trace.json")
    assert (
        "without waiting" in json.loads((tmp_path / "trace.json").read_text())["otherData"]["times"]
    )


def test_what_is_made_on_the_device_written_there_or_batched_is_waited_for():
    waited = []
    with libraries.strict(synchronize=lambda array: waited.append(array.shape)), td.profile():
        x = td.zeros((3, 2), device="toy")
        assert waited[-1] == (3, 2)
        td.vmap(td.sum)(x)
        assert (3,) in waited
        waited.clear()
        td.ones(5) + 1
        assert waited == []


def test_the_benchmark_waits_and_a_backend_that_cannot_is_named():
    waited = []
    with libraries.strict(synchronize=waited.append):
        assert title_of(td.benchmark(td.negative, td.ones(2, device="toy"))).endswith(
            "waiting for Toy"
        )
        assert waited
    with libraries.strict(), td.profile() as profile:
        td.ones(2, device="toy")
    assert title_of(profile.table()).endswith("without waiting for Toy, which has no synchronize=")


@pytest.mark.parametrize(
    "read", [td.Tensor.tolist, repr, lambda x: x.to_device("cpu"), td.Tensor.__dlpack__]
)
def test_a_tensor_is_read_under_its_devices_guard(read):
    current, seen = [0], []

    @contextmanager
    def guard(index):
        current.append(index)
        yield
        current.pop()

    class Placed(libraries.Opaque):
        def __dlpack__(self):
            seen.append(current[-1])

        def __dlpack_device__(self):
            return 2, 1

    def to_host(array):
        seen.append(current[-1])
        return array.values

    fields = {"device_count": lambda: 2, "device_index": lambda _array: 1, "guard": guard}
    with td.register_backend("Toy", array_type=Placed, from_host=Placed, to_host=to_host, **fields):
        read(td.asarray([1.0], device="toy:1"))
    assert seen == [1]

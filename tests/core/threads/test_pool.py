"""The pool's workers: when they start, sleep and end, and whom they serve."""

import ctypes
import ctypes.util
import os
import platform
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from large_arrays import assert_same_bits, threads
from processes import on_linux, output_of, unsanitized
from replays import warmed

import tdispatch as td

X = np.random.default_rng(0).random(600_000)


@pytest.mark.parametrize(
    ("count", "error"),
    [(0, ValueError), (-1, ValueError), (2.0, TypeError), ("2", TypeError), (True, TypeError)],
)
def test_a_bad_number_of_threads_changes_nothing(count, error):
    with threads(np.int64(3)):
        with pytest.raises(error, match="set_num_threads"):
            td.set_num_threads(count)
        assert td.get_num_threads() == 3


def test_an_unreadable_variable_stops_the_first_call_that_needs_it():
    script = """
        x = td.asarray(np.ones(600_000))
        print((x[:10] + 1).size)
        try:
            x += 1
        except ValueError as error:
            print("TDISPATCH_NUM_THREADS" in str(error), x.numpy().max())
        td.set_num_threads(2)
        print((x + 1).size)
    """
    assert output_of(script, TDISPATCH_NUM_THREADS="many") == ["10", "True", "1.0", "600000"]


@on_linux
@unsanitized
def test_workers_start_at_first_need_and_only_for_loops_known_to_be_safe():
    script = """
        import scipy.special
        x = td.asarray(np.ones(1_000_000))
        td.library.elementwise("own::erf", scipy.special.erf)(x), x[:1000] + 1
        print(workers(), end=" ")
        x + 1
        print(workers(), end=" ")
        td.set_num_threads(2)
        x.sum()
        time.sleep(0.05)
        print(workers())
    """
    assert output_of(script, TDISPATCH_NUM_THREADS="5") == ["0", "4", "1"]


@on_linux
@unsanitized
def test_workers_take_parts_and_then_sleep():
    script = """
        def state_of_worker():
            (worker,) = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
            fields = Path(f"/proc/self/task/{worker}/stat").read_text().split()
            return fields[2], int(fields[13])

        x = td.asarray(np.ones(1_000_000))
        while td.sin(x).size and not state_of_worker()[1]:  # until it has had a clock tick
            pass
        while state_of_worker()[0] != "S":
            time.sleep(0.01)
        print("asleep")
    """
    assert output_of(script, TDISPATCH_NUM_THREADS="2") == ["asleep"]


@on_linux
@unsanitized
def test_the_caller_works_alone_if_no_thread_can_be_started():
    script = """
        x = td.asarray(np.ones(600_000))
        limit_memory(1 << 20)  # too little for a thread's stack
        print(x.sum().item(), workers())
    """
    assert output_of(script, TDISPATCH_NUM_THREADS="4") == ["600000.0", "0"]


def test_both_sides_of_a_fork_go_on_while_another_thread_uses_the_pool():
    x, expected, forks = td.asarray(X), X.sum(), 0

    def keep_busy():
        while forks < 5:
            assert x.sum() == expected

    with threads(3), ThreadPoolExecutor(1) as other, warnings.catch_warnings(action="ignore"):
        busy = other.submit(keep_busy)
        try:
            for _ in range(5):
                if not (child := os.fork()):
                    os._exit(
                        0 if "san" in os.getenv("LD_PRELOAD", "") else int(x.sum() != expected)
                    )
                assert os.waitpid(child, 0)[1] == 0
                assert x.sum() == expected
        finally:
            forks = 5
        busy.result()


@on_linux
@unsanitized
def test_a_fork_finds_no_workers_to_warn_of_and_the_child_starts_its_own():
    script = """
        x = td.asarray(np.ones(600_000))
        x.sum()
        if not os.fork():
            print(x.sum().item(), workers(), flush=True)
            os._exit(0)
        os.wait()
        print(workers(), x.sum().item(), workers())
    """
    assert output_of(script, TDISPATCH_NUM_THREADS="3") == ["600000.0", "2", "0", "600000.0", "2"]


def test_python_threads_share_the_pool_and_a_program_and_keep_their_own_errors():
    def function(x):
        return (td.exp(x) * x + 1 / x).sum()

    jitted = warmed(function, td.asarray(X))

    def work(number):
        values = X * number
        with np.errstate(all="ignore"):
            expected = (np.exp(values) * values + 1 / values).sum()
        for turn in range(6):
            td.set_num_threads(2 + (number + turn) % 4)
            for call in (function, jitted):
                if number:
                    assert_same_bits(call(td.asarray(values)), expected)
                else:
                    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
                        call(td.asarray(values))

    with threads(3), ThreadPoolExecutor(4) as callers:
        assert len(list(callers.map(work, range(4)))) == 4


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it knows x86's rounding modes")
def test_workers_round_as_the_caller_does():
    set_rounding, x = ctypes.CDLL(ctypes.util.find_library("m")).fesetround, td.asarray(X)
    with threads(7):
        nearest = x / 3
        assert set_rounding(0x800) == 0  # upwards
        try:
            found, expected = [x / 3 for _ in range(5)], X / 3
        finally:
            set_rounding(0)
        assert_same_bits(x / 3, nearest)
    assert not np.array_equal(expected, nearest)
    for result in found:
        assert_same_bits(result, expected)

import asyncio
import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import tdispatch as td
from tdispatch._core.base.keys import all_layers
from tdispatch.library.keys import PROFILER


@pytest.fixture
def layer():
    with td.register_key("Cast", above="Autograd"):
        yield "Cast"


@pytest.fixture
def keys(define, lib, layer):
    """An operator that returns the keys of its call."""
    op = define("keys(Tensor? x=None) -> Any")
    for key in (layer, "Autograd", "CPU"):
        lib.impl("keys", lambda keyset, x: keyset, key, with_keyset=True)
    return op


def test_only_a_tensor_that_requires_grad_carries_autograd(keys, x, leaf):
    assert list(keys(x)) == ["CPU"]
    assert list(keys(leaf)) == ["AutogradCPU", "CPU"]
    with td.no_grad():
        assert list(keys(leaf)) == ["CPU"]


def test_keys_are_included_and_excluded_within_a_block_and_exclusion_wins(keys, leaf):
    with td.include_keys("Cast"):
        assert list(keys(leaf)) == ["Cast", "AutogradCPU", "CPU"]
        with td.exclude_keys("Variable"):
            assert list(keys(leaf)) == ["Cast", "CPU"]
        with td.exclude_keys("Cast", "AutogradCPU"), td.include_keys("Cast"):
            assert list(keys(leaf)) == ["CPU"]
    assert list(keys(leaf)) == ["AutogradCPU", "CPU"]


def test_a_keyset_is_a_value(keys, x, leaf):
    with td.include_keys("Cast"):
        keyset = keys(leaf)
    assert (repr(keyset), len(keyset)) == ("KeySet(Cast, AutogradCPU, CPU)", 3)
    assert [key in keyset for key in ("Autograd", "AutogradCPU", "Mode", "Meta")] == [1, 1, 0, 0]
    assert {keyset.below("Cast"), keyset.below("Autograd")} == {keys(leaf), keys(x)}


def test_one_scope_can_be_entered_again_within_itself(keys):
    scope = td.include_keys("Cast")
    with scope:
        with scope:
            pass
        assert "Cast" in keys()
    assert "Cast" not in keys()


def test_a_new_thread_starts_from_the_defaults(keys, leaf):
    with td.include_keys("Cast"), td.no_grad(), ThreadPoolExecutor(1) as pool:
        assert list(pool.submit(keys, leaf).result()) == ["AutogradCPU", "CPU"]
        assert list(keys(leaf)) == ["Cast", "CPU"]


def test_a_thread_inherits_them_where_python_has_threads_inherit_their_context():
    program = """if True:
        import threading, tdispatch as td
        class Counting(td.DispatchMode):
            calls = 0
            def __dispatch__(self, op, args, kwargs):
                self.calls += 1
                return op(*args, **kwargs)
        def work():
            print(not td.is_grad_enabled(), "Extra" in td.explain(td.sin, x).keys, end=" ")
            td.sin(x)
        td.register_key("Extra")
        x = td.ones(1)
        with td.no_grad(), td.include_keys("Extra"), Counting() as mode, td.profile() as profile:
            thread = threading.Thread(target=work)
            thread.start()
            thread.join()
        print(mode.calls > 0, "sin" in str(profile.table()))
    """
    command = [sys.executable, "-X", "thread_inherit_context=1", "-c", program]
    inherits = sys.version_info >= (3, 14)
    assert subprocess.check_output(command, text=True).split() == [str(inherits)] * 4


def test_a_task_starts_from_a_copy_of_its_creators_keys(keys):
    async def look(*excluded):
        with td.exclude_keys(*excluded):
            await asyncio.sleep(0)
            return "Cast" in keys()

    async def main():
        with td.include_keys("Cast"):
            tasks = [asyncio.create_task(look("Cast")), asyncio.create_task(look())]
        return await asyncio.gather(*tasks, look())

    assert asyncio.run(main()) == [False, True, False]


@pytest.mark.parametrize("scope", [td.include_keys, td.exclude_keys])
def test_only_layers_are_included_or_excluded(scope):
    with pytest.raises(ValueError, match="Did you mean 'Autograd'"):
        scope("Autograf")
    with pytest.raises(ValueError, match="a backend's key"):
        scope("CPU")
    with pytest.raises(TypeError, match="named by a str"):
        scope(["Autograd"])


def test_layers_run_in_the_order_in_which_they_were_placed(every, define, leaf):
    seen = []

    def passing(name):
        def fallback(keyset, op, *args, **kwargs):
            seen.append(name)
            return op.redispatch(keyset.below(name), *args, **kwargs)

        return fallback

    places = {
        "C": {"below": "Autograd"},
        "B": {"above": "Autograd"},
        "D": {"above": "CPU"},
        "A": {},
    }
    with ExitStack() as stack:
        for name, place in places.items():
            stack.enter_context(td.register_key(name, **place))
            every.fallback(passing(name), name, with_keyset=True)
        assert list(td.sin.table())[:3] == ["A", "B", "AutogradCPU"]
        with td.include_keys(*places):
            result = td.sin(leaf)
    assert seen == ["A", "B", "C", "D"]
    assert result.requires_grad


def test_a_layer_falls_through_where_it_has_no_kernel(layer, x):
    with td.include_keys(layer):
        assert (x + x).tolist() == [2, 4, 6]
    assert td.add.table()[layer].origin == "fallthrough"


def test_a_layers_kernel_may_exclude_its_key_and_call_again(layer, every, leaf):
    def in_single_precision(x):
        with td.exclude_keys(layer):
            return td.sin(td.astype(x, td.float32))

    every.impl("core::sin", in_single_precision, layer)
    with td.include_keys(layer):
        result = td.sin(leaf)
    assert (result.dtype, result.requires_grad) == (td.float32, True)
    assert td.sin(leaf).dtype == td.float64


def test_a_layer_that_hands_a_call_on_leaves_python_numbers_weak(layer, every):
    every.fallback(
        lambda keys, op, *a, **k: op.redispatch(keys.below(layer), *a, **k), layer, with_keyset=True
    )
    small = td.ones(1, dtype=td.int8)
    with td.include_keys(layer):
        assert (small / 1000).tolist() == [0.001]


def test_a_closed_layer_is_gone_even_from_a_block_that_includes_it(define, lib):
    op = define("f() -> str", lambda: "CPU")
    with td.register_key("Old") as old, td.include_keys("Old"):
        lib.impl("f", lambda: "Old", "Old")
        assert op() == "Old"
        old.close()
        assert not [key for key in op.table() if "Old" in key]
        with td.register_key("New"):
            lib.impl("f", lambda: "New", "New")
            assert op() == "CPU"


@pytest.mark.parametrize(
    ("name", "place", "words"),
    [
        ("Mode", {}, "already a key"),
        ("cuda", {}, "already a key"),
        ("Math", {}, "already a key"),
        ("AutogradX", {}, "reserved"),
        ("a b", {}, "letters, digits"),
        ("A", {"above": "Nothing"}, "unknown key"),
        ("A", {"below": "CPU"}, "no layer can go below CPU"),
    ],
)
def test_a_layer_that_can_not_be_is_refused(name, place, words):
    before = list(td.sin.table())
    with pytest.raises(td.RegistrationError, match=words):
        td.register_key(name, **place)
    assert list(td.sin.table()) == before


def test_28_layers_can_be_added_and_closing_makes_room(define, lib):
    op = define("f() -> int")
    with ExitStack() as stack:
        for i in range(28 - (PROFILER in all_layers())):  # which stays once a test has profiled
            last = stack.enter_context(td.register_key(f"L{i}"))
            lib.impl("f", lambda i=i: i, f"L{i}")
            with td.include_keys(f"L{i}"):
                assert op() == i
        with pytest.raises(td.RegistrationError, match="at most 30 layers"):
            td.register_key("More")
        last.close()
        td.register_key("More").close()


def test_a_device_prints_as_equals_and_hashes_as_its_name(x):
    device = x.device
    assert (str(device), f"{device:>4}", device.type, device.index) == ("cpu", " cpu", "cpu", None)
    assert {device, "cpu", copy.deepcopy(device), pickle.loads(pickle.dumps(device))} == {"cpu"}
    assert device != "meta"
    with pytest.raises(TypeError, match="name a device by a string"):
        td.Device("cpu")

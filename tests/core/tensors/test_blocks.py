"""The memory of large tensors is reused, within its bound, and only once nothing can reach it."""

import tracemalloc

import numpy as np
import pytest
from processes import on_linux, output_of, unsanitized

import tdispatch as td

MIB = 1 << 20
pytestmark = unsanitized  # which turns reuse off, to see a use after free


def block(mebibytes):
    return td.empty(int(mebibytes * MIB), dtype=td.uint8)


def address(x):
    return x.numpy().ctypes.data


@pytest.fixture(autouse=True)
def _empty():
    td.empty_cache()


def test_a_block_serves_a_tensor_that_nearly_fills_it():
    first = address(block(4))
    others = block(3), block(4.1)
    assert first not in map(address, others)
    assert address(block(3.5)) == first
    assert first % 64 == 0


@pytest.mark.parametrize("share", [lambda x: x[1:], np.asarray, np.from_dlpack, memoryview])
def test_a_block_is_not_reused_while_anything_shows_it(share):
    shown = share(td.ones(MIB))
    td.full(MIB, 2.0)
    assert np.asarray(shown).max() == 1


def test_an_ndarrays_memory_is_never_kept():
    td.asarray(np.ones(MIB))
    assert td.empty_cache() == 0


def test_zeros_are_zeros_after_other_values():
    td.ones(MIB)
    assert not td.zeros(MIB).any()


@pytest.mark.parametrize(
    ("sizes", "kept"), [([1, 2], 3), ([200] * 4, 400), ([1, 513], 1), ([1] * 70, 60)]
)
def test_so_much_is_kept(sizes, kept):
    blocks = [block(size) for size in sizes]
    del blocks
    assert td.empty_cache() // MIB == kept
    assert td.empty_cache() == 0


def test_tracemalloc_counts_only_the_blocks_in_use():
    tracemalloc.start()
    try:
        for _ in range(2):
            x = block(8)
            assert tracemalloc.get_traced_memory()[0] // MIB == 8
            del x
            assert tracemalloc.get_traced_memory()[0] // MIB == 0
    finally:
        tracemalloc.stop()


@on_linux
def test_running_out_of_memory_empties_the_cache_first():
    script = """
        x = td.broadcast_to(td.ones(1, dtype=td.uint8), 100 << 20)
        td.sort(x[:9]), td.zeros(9), td.empty(9)
        limit_memory(350 << 20)
        for needs_memory in (td.empty_like, td.zeros_like, td.sort):  # the last asks NumPy for it
            td.empty(300 << 20, dtype=td.uint8)
            print(needs_memory(x).size >> 20, td.empty_cache() < 300 << 20)
        try:
            td.empty(400 << 20, dtype=td.uint8)
        except MemoryError:
            print("refused")
    """
    assert output_of(script, TDISPATCH_NUM_THREADS="1") == ["100", "True"] * 3 + ["refused"]

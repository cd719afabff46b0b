"""Seeded programs of views, writes and repeated indices, replayed on other inputs."""

import pytest
from backends.libraries import immutable, strict, subclass
from random_programs import draw_inputs, on_tdispatch, program
from replays import assert_replays

import tdispatch as td


def check(seed, device="cpu"):
    source = program(seed)

    def forward(a, b):
        return on_tdispatch(source, a, b), a[1:], b

    def second(a, b):
        return td.sum(td.grad(lambda a: on_tdispatch(source, a, b.copy()))(a) ** 2)

    def make(variant):
        return [td.asarray(x, device=device) for x in draw_inputs(seed + 1000 * variant)]

    assert_replays(forward, make)
    assert_replays(td.value_and_grad(lambda a, b: forward(a, b)[0], (0, 1)), make)
    if seed % 4 == 0:
        assert_replays(td.grad(second), make)


@pytest.mark.parametrize("seed", range(60))
def test_a_program_and_its_derivatives_replay(seed):
    check(seed)


@pytest.mark.parametrize("backend", [strict, immutable, subclass])
@pytest.mark.parametrize("seed", range(4))
def test_they_replay_on_another_backend(seed, backend):
    with backend():
        check(seed, "toy")

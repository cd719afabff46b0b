"""Seeded programs of views, writes and repeated indices, replayed on other inputs."""

import pytest
from backends.libraries import immutable, strict, subclass
from replays import assert_program_replays


@pytest.mark.parametrize("seed", range(60))
def test_a_program_and_its_derivatives_replay(seed):
    assert_program_replays(seed)


@pytest.mark.parametrize("backend", [strict, immutable, subclass])
@pytest.mark.parametrize("seed", range(4))
def test_they_replay_on_another_backend(seed, backend):
    with backend():
        assert_program_replays(seed, "toy")

"""What `bench` times is the same computation in every library."""

from contextlib import ExitStack

import jax
import numpy as np
import pytest
import torch

import tdispatch as td
from tdispatch.library.trees import leaves_of, map_leaves
from tdispatch.tools.bench import large, libraries, linalg, scripts, transforms
from tdispatch.tools.bench.cases import CASES

SCRIPTS = [scripts.rk4, scripts.kalman, scripts.n_body, scripts.network, scripts.chain]


@pytest.fixture
def pytorch():
    threads, dtype = torch.get_num_threads(), torch.get_default_dtype()
    yield libraries._torch()
    torch.set_num_threads(threads)
    torch.set_default_dtype(dtype)


@pytest.fixture
def peers(pytorch):
    with jax.enable_x64(True):
        in_jax = libraries.Library("JAX", jax.__version__, jax.numpy, jax.numpy.array)
        yield [pytorch, in_jax, libraries._numexpr()]


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_gives_numpys_value(script):
    arrays = scripts.arrays_for(script)
    found = script(td, *map(td.asarray, arrays))
    assert isinstance(found, td.Tensor)
    assert found.item() == pytest.approx(script(np, *arrays), rel=1e-12)


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_gives_pytorchs_gradient(script, pytorch):
    found, expected = (
        np.asarray(
            library.gradient(script)(*map(library.asarray, scripts.arrays_for(script))).tolist()
        )
        for library in (libraries.OURS, pytorch)
    )
    assert expected.all()
    np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("way", ["by_solve_triangular", "by_cho_solve", "by_solve_and_slogdet"])
def test_a_gaussian_process_gives_pytorchs_gradient(way, pytorch, monkeypatch):
    monkeypatch.setattr(linalg, "SIZE", 230)
    found, expected = (
        linalg.process_gradient(getattr(linalg, way), library)().tolist()
        for library in (libraries.OURS, pytorch)
    )
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_upsampling_is_timed_against_pytorch_on_one_thread(pytorch):
    (case,) = (case for case in CASES if case.group == "upsampling")
    with ExitStack() as cleanup:
        loops = case.loops([libraries.OURS, libraries.NUMPY, pytorch], cleanup)
        assert case.ratio({name: loop(1) for name, loop in loops.items()}) is not None
        assert td.get_num_threads() == 1
    assert torch.get_num_threads() == 1


def outcome(row, library):
    """The value of a row's statement, or if it has none, the first operand, which it writes."""
    statement, names = large.statement_of(row._replace(size=400), library)
    first = next(iter(names.values()))
    value = (exec if " = " in statement else eval)(statement, names)
    return np.asarray(first if value is None else value)


@pytest.mark.parametrize("row", large.ROWS, ids=lambda row: row.name)
def test_each_spelling_of_a_large_case_gives_numpys_values(row, peers):
    expected = outcome(row, libraries.NUMPY)
    for library in (libraries.OURS, *peers):
        if row.source_for(library):
            np.testing.assert_allclose(outcome(row, library), expected, atol=1e-11, strict=True)


def test_peers_have_our_number_of_threads_only_during_a_large_case(peers):
    pytorch, _, numexpr = peers
    before = numexpr.xp.get_num_threads()
    with ExitStack() as cleanup:
        libraries.use_threads(libraries.OURS, 3, cleanup)
        assert list(large.loops(large.ROWS[0], peers, cleanup)) == ["PyTorch", "JAX", "numexpr"]
        assert pytorch.xp.get_num_threads() == numexpr.xp.get_num_threads() == 3
    assert (pytorch.xp.get_num_threads(), numexpr.xp.get_num_threads()) == (1, before)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script:DeprecationWarning")
@pytest.mark.parametrize("name", ["decays", "wave", "per_example", "hessians"])
def test_a_job_of_the_transforms_gives_the_same_on_each_library(name, peers):
    def results(library):
        run, arrays = getattr(transforms, name)(library.xp, transforms.transforms_of(library))
        return leaves_of(run(*map_leaves(library.asarray, arrays)))

    for peer in peers[:2]:
        for found, expected in zip(results(libraries.OURS), results(peer), strict=True):
            np.testing.assert_allclose(found, np.asarray(expected), rtol=1e-9, atol=1e-12)

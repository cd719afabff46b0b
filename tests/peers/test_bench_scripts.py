"""What `bench` times is the same computation in every library."""

from contextlib import ExitStack

import numpy as np
import pytest
import torch

import tdispatch as td
from tdispatch.tools.bench import libraries, scripts
from tdispatch.tools.bench.cases import CASES

SCRIPTS = [scripts.rk4, scripts.kalman, scripts.n_body, scripts.network, scripts.chain]


@pytest.fixture
def pytorch():
    threads, dtype = torch.get_num_threads(), torch.get_default_dtype()
    yield libraries._torch()
    torch.set_num_threads(threads)
    torch.set_default_dtype(dtype)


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


def test_upsampling_is_timed_against_pytorch_on_one_thread(pytorch):
    (case,) = (case for case in CASES if case.group == "upsampling")
    loops = case.loops([libraries.OURS, libraries.NUMPY, pytorch], ExitStack())
    assert case.ratio({name: loop(1) for name, loop in loops.items()}) is not None
    assert torch.get_num_threads() == 1

"""The example of a key that stays unstructured on one form, and that mixes with the CPU."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tdispatch as td

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "quantized_upsampling.py")


def test_the_example_loses_no_more_than_quantizing_did(capsys):
    runpy.run_path(EXAMPLE, run_name="__main__")
    printed = capsys.readouterr().out
    assert re.search(r"QuantizedCPU +kernel +upsample", printed)
    assert "(1, 3, 8, 8) -> (1, 3, 20, 20) on quantizedcpu" in printed
    assert 0 < float(re.search(r"largest error: (\S+)", printed)[1]) <= 0.5
    first, last = re.search(r"int8 weights: (\S+) at first, (\S+) at last", printed).groups()
    assert float(last) < float(first) / 1000


def test_the_plain_kernel_serves_one_form_at_one_key():
    example = SimpleNamespace(**runpy.run_path(EXAMPLE))
    image = np.float32([[[[-1, 0], [2, 4.1]]]])
    backend = td.register_backend("QuantizedCPU", array_type=example.Quantized)
    with backend, td.library.Library("core", "IMPL") as lib:
        lib.impl("upsample_nearest2d", example.upsample, "QuantizedCPU")
        found = td.upsample_nearest2d(example.quantize(image), (1, 4)).array
        assert (found.codes.tolist(), found.zero_point) == ([[[[-128, -128, -78, -78]]]], -78)
        with pytest.raises(td.MissingKernelError, match=r"upsample_nearest2d\.out"):
            td.upsample_nearest2d(example.quantize(image), (1, 4), out=found)
        out = td.upsample_nearest2d(image, (1, 4), out=td.empty(0, dtype=td.float32))
        assert out.tolist() == [[[[-1, -1, 0, 0]]]]


@pytest.mark.filterwarnings("ignore::tdispatch.VmapWarning")
def test_the_layers_gradients_are_those_at_the_rounded_weights_under_jit_and_vmap_too():
    example = SimpleNamespace(**runpy.run_path(EXAMPLE))
    rng = np.random.default_rng(0)
    weight, xs = (td.asarray(rng.normal(size=(4, n)), dtype="float32") for n in (3, 4))
    rounded = td.asarray(example.dequantize(example.quantize(weight.numpy())))
    expected = td.grad(lambda w, x: td.sum(td.sin(x @ w)), (0, 1))

    def loss(w, x):
        return td.sum(td.sin(td.ops.quantized.linear(x, w.to_device("quantizedcpu"))))

    with td.library.Library("quantized", "DEF") as lib, example.register(lib):
        jitted = td.jit(td.grad(loss, (0, 1)), strict=True)
        mapped = td.vmap(td.grad(loss, 1), (None, 0))(weight, xs)
        for x, row in zip(xs, mapped, strict=True):
            found = jitted(weight, x)
            for ours, theirs in zip((*found, row), (*expected(rounded, x), found[1]), strict=True):
                assert (ours.device, ours.dtype) == ("cpu", td.float32)
                assert np.allclose(ours, theirs, atol=1e-5)
        assert jitted.replays

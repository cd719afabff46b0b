"""The example of a key that stays unstructured on one form."""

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


def test_the_plain_kernel_serves_one_form_at_one_key():
    example = SimpleNamespace(**runpy.run_path(EXAMPLE))
    image = np.float32([[[[-1, 0], [2, 4.1]]]])
    backend = td.register_backend("QuantizedCPU", array_type=example.Quantized)
    with backend, td.library.Library("core", "IMPL") as lib:
        lib.impl("upsample_nearest2d", example.upsample, "QuantizedCPU")
        found = td.upsample_nearest2d(example.quantize(image), (1, 4)).array
        assert (found.codes.tolist(), found.zero_point) == ([[[[0, 0, 50, 50]]]], 50)
        with pytest.raises(td.MissingKernelError, match=r"upsample_nearest2d\.out"):
            td.upsample_nearest2d(example.quantize(image), (1, 4), out=found)
        out = td.upsample_nearest2d(image, (1, 4), out=td.empty(0, dtype=td.float32))
        assert out.tolist() == [[[[-1, -1, 0, 0]]]]

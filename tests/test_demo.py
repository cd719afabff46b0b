import re
import subprocess
import sys
from pathlib import Path

import numpy as np


def test_the_demo_shows_each_part():
    demo = Path(__file__).parent.parent / "examples/demo.py"
    printed = subprocess.check_output([sys.executable, "-W", "error", demo], text=True)
    assert f"{2 * np.cos(0.5):.8f}" in printed
    assert "AutogradError: demo::softplus has no derivative" in printed
    assert f"{1 / (1 + np.exp(-0.5)):.8f}" in printed
    assert re.search(r"List +kernel +add_lists", printed)
    assert "MissingKernelError: core::multiply has no kernel for List" in printed
    assert re.search(r"plain +(\S+) in .*\njitted +\1 in ", printed)
    assert "whole kernels: none" in printed
    assert re.search(r"a \+ b +\d+ ns +\d+ ns +\d\.\d\d", printed)

"""Running Python in a process of its own, where the tests' modules can be imported."""

import os
import subprocess
import sys
from pathlib import Path

PEERS = Path(__file__).parent
ROOT = PEERS.parents[1]
# They have a process of their own, and none of the fixtures of the other tests.
CUDA_TESTS = [
    "-m",
    "pytest",
    "-q",
    "-p",
    "no:cacheprovider",
    "--confcutdir",
    *["tests/on_cuda"] * 2,
]


def python(*arguments, **environment):
    inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    path = os.pathsep.join(map(os.path.abspath, [PEERS, PEERS.parent, *inherited]))
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": path} | environment,
        capture_output=True,
        text=True,
    )

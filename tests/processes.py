"""Running a script in a process of its own, for what can be seen only once in a process."""

import os
import subprocess
import sys
import textwrap

import pytest

START = """
import os, resource, time
from pathlib import Path
import numpy as np
import tdispatch as td

def workers():
    return len(os.listdir("/proc/self/task")) - 1

def limit_memory(more):
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + more, -1))
"""

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
unsanitized = pytest.mark.skipif(
    "san" in os.environ.get("LD_PRELOAD", ""),
    reason="a sanitizer has threads and memory of its own",
)


def output_of(script, **variables):
    """The words that it prints. Only these variables set a number of threads."""
    own = {name: text for name, text in os.environ.items() if not name.endswith("_NUM_THREADS")}
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", START + textwrap.dedent(script)],
        env={**own, "OPENBLAS_NUM_THREADS": "1", **variables},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout.split()

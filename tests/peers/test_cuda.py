"""The stand-in for CUDA patches CuPy for good, so each part has a process of its own."""

import random
import re

import pytest
from peers import nvrtc_check
from peers.processes import CUDA_TESTS, python


def test_the_stand_in_computes_what_numpy_does_and_refuses_what_cuda_does():
    done = python("-m", "hostcuda.check")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Of tests/on_cuda on the stand-in, and the kernels that those made."""
    folder = tmp_path_factory.mktemp("kernels")
    done = python(*CUDA_TESTS, "-rs", HOSTCUDA_SOURCES=str(folder), CUDA_VISIBLE_DEVICES="")
    return done, nvrtc_check.kept_in(folder)


def test_the_backend_passes_its_own_tests_on_the_stand_in(run):
    done, _ = run
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.findall(r"(?m)^SKIPPED .*: (.*)", done.stdout) == ["needs PyTorch on a GPU"]


def test_nvrtc_compiles_one_of_each_kind_of_our_kernels_that_is_no_single_ufunc(run):
    kinds = {}
    for kernel in random.Random(0).sample(run[1], len(run[1])):
        name = nvrtc_check.name_of(kernel)
        if name.startswith(("td_scatter", "td_gather", "td_where", "td_clip")):
            kinds.setdefault((name, "float16" in kernel["source"]), kernel)
        elif kernel["source"].count("out0_type out0;") > 2:
            kinds.setdefault(("a run", len(name) % 8), kernel)
    assert len(kinds) > 12
    assert nvrtc_check.refusals(kinds.values()) == []


def test_nvrtc_contracts_no_product_and_sum_of_a_run_though_it_would_by_default(run):
    kernel = next(k for k in run[1] if nvrtc_check.name_of(k) == "td_multiply_subtract")
    ours = nvrtc_check.compiled(**kernel, assembly=True)
    default = nvrtc_check.compiled(kernel["source"], [], assembly=True)
    # An instruction that names its rounding is never contracted, by the assembler either.
    assert (b"fma" in ours, b"mul.rn.f64" in ours, b"sub.rn.f64" in ours) == (False, True, True)
    assert b"mul.rn.f64" not in default


def test_nvrtc_refuses_what_only_a_host_compiler_takes():
    source = 'extern "C" __global__ void hosted(double* x) { *x = drand48(); }'
    (refusal,) = nvrtc_check.refusals([{"source": source, "options": [], "names": []}])
    assert re.match(r"(?s)hosted: .*drand48", refusal)


def test_without_a_gpu_the_error_says_so_and_cuda_is_not_available():
    program = """
import sys, tdispatch as td
sys.modules.update(dask=None, jax=None)
print(td.backends.available())
td.zeros(1, device="cuda")
"""
    done = python("-c", program, CUDA_VISIBLE_DEVICES="")
    assert done.stdout.strip() == "['cpu', 'meta', 'sparse']"
    assert "CuPy is installed, but finds no GPU" in done.stderr.splitlines()[-1]

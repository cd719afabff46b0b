"""The shipped conformance suite on Dask, JAX, CUDA and PyTorch, and the manual's table."""

import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from peers import nvrtc_check
from peers.processes import ROOT, python

from tdispatch._core.base.dtypes import NAMES as DTYPES
from tdispatch.testing.cases import built_in_names, case_for

NAMES = [name for name in built_in_names() if not case_for(name).by_scipy]
SCIPYS = [name for name in built_in_names() if case_for(name).by_scipy]
WIDE_UNSIGNED = ("uint16", "uint32", "uint64")
REFUSED = {
    "cuda": set(),
    "dask": {
        *("masked_gather", "masked_scatter_", "nonzero"),
        *("unique_all", "unique_counts", "unique_inverse", "unique_values"),
    },
    "jax": set(),
}

# Compiling is nearly all of the time, so the seeds are few. The longest run comes first.
RUNS = {
    "cuda": ("cuda --import gpu --dtypes int8 float64 complex64 --seeds 2", {}),
    "jax": (
        "jax --dtypes bool int8 float32 complex128 --seeds 1",
        {
            "JAX_ENABLE_X64": "1",
            "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
            "XLA_FLAGS": "--xla_cpu_use_fusion_emitters=false "
            "--xla_cpu_parallel_codegen_split_count=1",
        },
    ),
    "dask": (
        "dask --dtypes bool int8 float32 complex128 --seeds 2",
        {"DASK_SCHEDULER": "sync", "DASK_ARRAY__CHUNK_SIZE": "32B"},  # so that there are blocks
    ),
}


@pytest.fixture(scope="module")
def kernels_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("kernels")


@pytest.fixture(scope="module")
def reports(kernels_folder):
    keeping = {"HOSTCUDA_SOURCES": str(kernels_folder), "CUDA_VISIBLE_DEVICES": ""}
    with ThreadPoolExecutor(2) as pool:
        yield {
            device: pool.submit(
                python,
                "-m",
                "tdispatch.testing",
                *command.split(),
                "--only",
                *NAMES,
                **environment,
                **keeping,
            )
            for device, (command, environment) in RUNS.items()
        }


@pytest.mark.parametrize("device", RUNS)
def test_every_built_in_passes_but_for_exactly_these_refusals(reports, device):
    done = reports[device].result()
    assert done.returncode == 0, re.sub(r"(?m)^passed.*\n", "", done.stdout) + done.stderr
    assert set(re.findall(r"(?m)^refused +(\w+)", done.stdout)) == REFUSED[device]
    passed = set(re.findall(r"(?m)^passed +(\w+)", done.stdout))
    assert passed == set(NAMES) - REFUSED[device]


def test_pytorch_passes_in_every_dtype_that_array_api_compat_lists_and_in_float16():
    dtypes = [name for name in DTYPES if name not in WIDE_UNSIGNED]
    done = on_pytorch("--dtypes", *dtypes, "--only", *NAMES)
    assert set(re.findall(r"(?m)^passed +(\w+)", done.stdout)) == set(NAMES)


def test_pytorch_is_refused_what_it_lacks_and_fails_nothing():
    done = on_pytorch("--dtypes", "float64", *WIDE_UNSIGNED)
    groups = dict(re.findall(r"(?m)^Refused (.*) \(\d+\): (.*(?:\n  .*)*)", done.stdout))
    names = {cause: set(re.findall(r"\w+", listed)) for cause, listed in groups.items()}
    assert names.pop("with no kernel, or no function in the library") == set(SCIPYS)
    assert {"add", "less", "matmul"} <= names.pop("in calls with uint16, uint32, uint64")
    assert not names


def on_pytorch(*options):
    command = ["-m", "tdispatch.testing", "torch", "--import", "adapted_torch"]
    done = python(*command, *options, OMP_NUM_THREADS="1")
    assert done.returncode == 0, re.sub(r"(?m)^passed.*\n", "", done.stdout) + done.stderr
    return done


def test_nvrtc_compiles_a_seeded_part_of_the_suites_kernels(reports, kernels_folder):
    reports["cuda"].result()
    kernels = nvrtc_check.kept_in(kernels_folder)
    assert len(kernels) > 1000
    assert nvrtc_check.refusals(random.Random(0).sample(kernels, 100)) == []


@pytest.mark.parametrize("device", ["cuda --import gpu", "torch --import adapted_torch"])
def test_what_can_race_or_reduces_in_blocks_passes_with_long_axes(device):
    names = [
        "sum",
        "prod",
        "max",
        "argmax",
        "cumulative_sum",
        "gather",
        "scatter_*",
        "sort",
        "where",
    ]
    options = [*device.split(), "--large", "--dtypes", "float64", "--only", *names]
    done = python("-m", "tdispatch.testing", *options)
    assert done.stdout.endswith(": 10 passed, 0 refused, 0 failed, in float64\n"), done.stdout


def test_the_manuals_table_says_the_same():
    page = (ROOT / "docs" / "backends.md").read_text(encoding="utf-8")
    table = page.partition("| operators | CUDA | Dask | JAX |\n")[2].partition("\n\n")[0]
    *rows, others = [line.strip("| ").split(" | ") for line in table.splitlines()[1:]]
    listed = {name: cells for names, *cells in rows for name in re.findall(r"`(\w+)`", names)}
    assert set(listed) <= set(NAMES)
    for name in NAMES:
        expected = ["refused" if name in REFUSED[d] else "runs" for d in ("cuda", "dask", "jax")]
        assert listed.get(name, others[1:]) == expected, name


@pytest.mark.parametrize("device", RUNS)
def test_scipys_loops_pass_on_real_numbers_but_for_those_that_the_manual_lists(device):
    imports = ["--import", "gpu"] * (device == "cuda")
    options = [device, *imports, "--dtypes", "float64", "--seeds", "2", "--only", *SCIPYS]
    done = python("-m", "tdispatch.testing", *options, **RUNS[device][1])
    assert done.returncode == 0, done.stdout + done.stderr
    page = (ROOT / "docs" / "special.md").read_text(encoding="utf-8")
    rows = re.findall(rf"(?mi)^\| (?:CUDA and )?{device}(?: and JAX)? \|(.*)", page)
    listed = {*re.findall(r"`(\w+)`", "".join(rows))}
    # A library that has a function may still refuse the complex numbers among the samples.
    refused = re.findall(r"(?m)^refused +special_(\w+): (?!.* for complex numbers$)", done.stdout)
    assert {*refused} == listed
    assert len(re.findall(r"(?m)^(passed|refused) ", done.stdout)) == len(SCIPYS)

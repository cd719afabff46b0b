"""The stand-in for CUDA patches CuPy for good, so each part has a process of its own."""

from peers.processes import assert_tests_pass, python


def test_the_stand_in_itself_computes_what_numpy_does():
    done = python("-m", "hostcuda.check")
    assert done.returncode == 0, done.stdout + done.stderr


def test_on_the_gpu_or_else_on_its_stand_in():
    assert_tests_pass("cuda_anywhere.py")


def test_devices_streams_copies_and_waits_on_the_stand_in():
    assert_tests_pass("cuda_observed.py", CUDA_VISIBLE_DEVICES="")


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

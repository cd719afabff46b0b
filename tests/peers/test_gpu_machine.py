"""`make test-gpu`, tried on the stand-in."""

import re
import time

import gpu_machine
from peers.processes import python


def test_it_builds_checks_and_measures_into_one_report(tmp_path):
    path = tmp_path / "report.txt"
    chosen = ["--only", "sum", "special_owens_t", "-k", "dlpack or pytorch"]
    done = python("-m", "gpu_machine", "--stand-in", "--report", path, *chosen)
    report = path.read_text()
    assert (done.returncode, done.stdout) == (0, report)
    assert "GPU 1: hostcuda" in report
    assert "conformance with long axes: 1 passed, 1 refused\n    refused: special_owens_t" in report
    assert "skipped, needs PyTorch on a GPU: test_pytorch_shares_memory" in report
    assert re.search(r"a\[i\] .* CuPy +1.50", report)
    assert re.search(r"\nPassed in \d+ s\n$", report)


def test_without_a_gpu_it_fails_and_does_not_take_the_stand_in_unasked(tmp_path):
    done = python("-m", "gpu_machine", "--report", tmp_path / "report.txt", CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 1
    assert "CuPy finds no GPU" in done.stdout
    assert "conformance: none ran" in done.stdout


def test_what_fails_crashes_or_outlasts_its_time_fails_the_run(tmp_path):
    report = gpu_machine.Report(tmp_path / "report.txt")
    programs = {
        "conformance 1/2": "print('passed  cos\\nfailed  sin: it is 0'); raise SystemExit(1)",
        "conformance 2/2": "import os; os.kill(os.getpid(), 9)",
        "tests 1/1": "import time; print('a.py::test_slow'); time.sleep(600)",
    }
    for name, program in programs.items():
        deadline = time.monotonic() + (3 if "sleep" in program else 600)
        assert not report.add(gpu_machine.run(gpu_machine.Job(name, ["-c", program]), deadline))
    assert report.conclude() == 1
    text = (tmp_path / "report.txt").read_text()
    for words in ("failed  sin: it is 0", "ended by SIGKILL", "as far as: a.py::test_slow"):
        assert words in text
    assert "conformance: 1 failed, 1 passed\n    failed: sin\n" in text
    assert "\nNOT FINISHED: tests 1/1\n" in text

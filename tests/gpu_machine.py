"""`make test-gpu`: build, and run all that needs a GPU, within a time limit and into one report.

It installs nothing. It needs a C compiler, setuptools, Cython, NumPy, CuPy and pytest, and uses
PyTorch and SciPy if they are there.
"""

import argparse
import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
CORES = len(os.sched_getaffinity(0))
BENCHMARKS_SHARE = 1 / 8  # of the time, which the tests must leave

DESCRIBING = """
import importlib.metadata as metadata, platform, gpu, cupy
runtime = cupy.cuda.runtime
for index in range(runtime.getDeviceCount()):
    print(f"GPU {index}:", runtime.getDeviceProperties(index)["name"].decode())
print("CUDA runtime", runtime.runtimeGetVersion(), "driver", runtime.driverGetVersion())
print("Python", platform.python_version(), "CuPy", cupy.__version__)
wanted = ("numpy", "cython", "scipy", "torch", "pytest")
found = {f"{p.name} {p.version}" for p in metadata.distributions() if p.name.lower() in wanted}
print(*sorted(found), sep=", ")
"""


class Job(NamedTuple):
    name: str
    arguments: list[str]  # for Python
    environment: dict[str, str] | None = None


class Outcome(NamedTuple):
    job: Job
    verdict: str  # "passed", "FAILED" or "NOT FINISHED"
    output: str
    seconds: float


def run(job, deadline):
    start = time.monotonic()
    if start >= deadline:
        return Outcome(job, "NOT FINISHED", "", 0)
    path = os.pathsep.join(str(ROOT / folder) for folder in ("src", "tests/peers", "tests"))
    environment = {"PYTHONPATH": path, "PYTHONUNBUFFERED": "1", "OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen(
        [sys.executable, *job.arguments],
        cwd=ROOT,
        env=os.environ | environment | (job.environment or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,  # so that its compilers end with it
    ) as process:
        try:
            output = process.communicate(timeout=deadline - start)[0]
            verdict = "FAILED" if process.returncode else "passed"
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            output, verdict = process.communicate()[0], "NOT FINISHED"
    if verdict == "FAILED" and process.returncode < 0:
        output += f"\nIt was ended by {signal.Signals(-process.returncode).name}\n"
    return Outcome(job, verdict, output, time.monotonic() - start)


class Report:
    """Each line is in the file at once, so a run that is cut off leaves what it had."""

    def __init__(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("")
        self._path, self._start, self.outcomes = path, time.monotonic(), []

    def write(self, *lines):
        text = "".join(f"{line}\n" for line in lines)
        print(text, end="", flush=True)
        with self._path.open("a", encoding="utf-8") as file:
            file.write(text)

    def add(self, outcome, whole=False):
        """Returns whether it passed. Of one that did not, all is shown but what went well."""
        self.outcomes.append(outcome)
        elapsed = time.monotonic() - self._start
        self.write(
            f"[{elapsed:4.0f} s] {outcome.verdict}: {outcome.job.name}, {outcome.seconds:.0f} s"
        )
        if whole or outcome.verdict != "passed":
            lines = outcome.output.splitlines()
            unremarkable = re.compile(r"(passed|refused) |.* (PASSED|SKIPPED)|\[\d+/\d+\] ")
            last = lines[-1:] * (outcome.verdict == "NOT FINISHED")
            self.write(*(f"    {line}" for line in lines if not unremarkable.match(line)))
            self.write(*(f"    It got as far as: {line}" for line in last))
        return outcome.verdict == "passed"

    def conclude(self):
        """Returns the exit status."""
        self.write("", "Summary")
        for kind in ("conformance", "conformance with long axes"):
            verdicts = re.findall(r"(?m)^(passed|refused|failed) +(\w+)", self._output_of(kind))
            self.write(f"{kind}: {_counted(verdict for verdict, _ in verdicts)}")
            for wanted in ("failed", "refused"):
                if names := sorted(name for verdict, name in verdicts if verdict == wanted):
                    self.write(f"    {wanted}: {', '.join(names)}")
        pattern = r"(?m)^\S+::(\w+).* (PASSED|FAILED|ERROR|SKIPPED)(?: \((.*)\))?"
        tests, skipped = re.findall(pattern, self._output_of("tests")), defaultdict(set)
        self.write(f"tests: {_counted(verdict.lower() for _, verdict, _ in tests)}")
        for name, verdict, reason in tests:
            if verdict != "PASSED":
                skipped[f"{verdict.lower()}{f', {reason}' * bool(reason)}"].add(name)
        self.write(
            *(f"    {why}: {', '.join(sorted(names))}" for why, names in sorted(skipped.items()))
        )
        bad = [outcome for outcome in self.outcomes if outcome.verdict != "passed"]
        self.write(*(f"{outcome.verdict}: {outcome.job.name}" for outcome in bad))
        self.write(f"{'FAILED' if bad else 'Passed'} in {time.monotonic() - self._start:.0f} s")
        return int(bool(bad))

    def _output_of(self, kind):
        return "".join(o.output for o in self.outcomes if o.job.name.rpartition(" ")[0] == kind)


def _counted(verdicts):
    counts = sorted(Counter(verdicts).items())
    return ", ".join(f"{count} {verdict}" for verdict, count in counts) or "none ran"


def shards(name, arguments, count, environment=None):
    parts = [f"{part}/{count}" for part in range(1, count + 1)]
    return [Job(f"{name} {part}", [*arguments, "--shard", part], environment) for part in parts]


def checks(options):
    """The short ones come last, so that the cores end together."""
    suite = ["-m", "tdispatch.testing", "cuda", "--import", "gpu", "--only", *options.only]
    tests = ["-m", "pytest", "-v", "--tb=short", "--no-header", "-p", "no:cacheprovider"]
    tests += ["--confcutdir", "tests/on_cuda", "tests/on_cuda", "-k", options.k]
    return [
        *shards("tests", tests, CORES, {"COLUMNS": "400"}),
        *shards("conformance", suite, 2 * CORES),
        *shards("conformance with long axes", [*suite, "--large", "--seeds", "2"], CORES),
    ]


def main(arguments=None):
    parser = argparse.ArgumentParser("make test-gpu OPTIONS=", description=__doc__)
    add = parser.add_argument
    add("--report", type=Path, default=ROOT / "build" / "gpu-report.txt", metavar="FILE")
    add("--minutes", type=float, default=8, help="what is still running then is ended, and fails")
    add("--stand-in", action="store_true", help="on the stand-in, whose times say nothing of a GPU")
    add("--only", nargs="+", default=["*"], metavar="NAME", help="of the conformance suite")
    add("-k", default="", metavar="WORDS", help="of the tests, as pytest takes it")
    options = parser.parse_args(arguments)
    seconds = 60 * options.minutes - 2  # the rest is for ending what still runs
    end, report = time.monotonic() + seconds, Report(options.report)
    if options.stand_in:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    # `gpu` would take the stand-in where it finds no GPU, which must not pass for one.
    describing = DESCRIBING if options.stand_in else DESCRIBING.replace("gpu, cupy", "cupy")
    report.write(
        f"tdispatch on {'the stand-in for CUDA' if options.stand_in else 'a GPU'}, {CORES} cores"
    )
    building = Job("build", ["setup.py", "-q", "build_ext", "--inplace"])
    if not report.add(run(Job("machine", ["-c", describing]), end), whole=True):
        report.write("CuPy finds no GPU. To try this without one: make test-gpu OPTIONS=--stand-in")
    elif report.add(run(building, end)):
        with ThreadPoolExecutor(CORES) as pool:
            deadline = end - seconds * BENCHMARKS_SHARE
            for done in as_completed([pool.submit(run, job, deadline) for job in checks(options)]):
                report.add(done.result())
        timing = [
            "-m",
            "tdispatch",
            "--import",
            "gpu",
            "bench",
            "--device",
            "cuda",
            "--rounds",
            "20",
        ]
        report.add(run(Job("benchmark", timing, {"HOSTCUDA_IDLE": "1"}), end), whole=True)
    return report.conclude()


if __name__ == "__main__":
    sys.exit(main())

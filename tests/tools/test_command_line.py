"""`python -m tdispatch`. A real process is started only where the test is about the process."""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import tdispatch as td
from tdispatch.backends import discovery
from tdispatch.library import registry
from tdispatch.tools.command_line import main

BENCH = ("bench", "small: sin(a)", "--rounds", "1", "--no-peers")
MODULE = """
import tdispatch as td

@td.library.custom_op("mine::twice")
def twice(x: td.Tensor) -> td.Tensor:
    return x * 2
"""


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Returns the status, standard output and standard error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments):
        try:
            status = main(arguments)
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return run


def in_a_process(*arguments, folder=None, stdout=subprocess.PIPE):
    command = [sys.executable, "-m", "tdispatch", *arguments]
    return subprocess.run(
        command, cwd=folder, stdout=stdout, stderr=subprocess.PIPE, text=True, check=False
    )


def test_ops_lists_every_schema(run):
    status, out, _ = run("ops")
    assert status == 0
    assert [td.parse_schema(line) for line in out.splitlines()] == [
        op.schema for op in registry.all_operators()
    ]


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("asinh", ["core::asinh", "core::asinh.out", "core::asinh_"]),
        ("s?n", ["core::sin"]),
        ("core::tan*.out", ["core::tan.out", "core::tanh.out"]),
    ],
)
def test_ops_takes_part_of_a_name_or_a_glob(run, pattern, names):
    assert [line.partition("(")[0] for line in run("ops", pattern)[1].splitlines()] == names


@pytest.mark.parametrize(
    ("name", "ops"),
    [
        ("add", [td.add.default, td.add.out]),
        ("core::add.out", [td.add.out]),
        ("add.default", [td.add.default]),
        ("linalg.inv", [td.linalg.inv]),
    ],
)
def test_table_prints_that_of_each_overload_named(run, name, ops):
    assert run("table", name) == (0, "\n\n".join(str(op.table()) for op in ops) + "\n", "")


def test_a_name_that_two_namespaces_have_needs_its_own(run, lib):
    lib.define("twin() -> ()")
    assert run("table", "twin")[1].startswith(f"{lib.ns}::twin")
    with td.library.Library("other", "DEF") as other:
        other.define("twin() -> ()")
        assert f"other::twin or {lib.ns}::twin" in run("table", "twin")[2]


def test_backends_says_which_work_and_why_not(run, monkeypatch):
    def load():
        raise ImportError("its driver is missing, " + "and more " * 20)

    monkeypatch.setattr(discovery, "known_types", lambda: ["cpu", "broken"])
    monkeypatch.setattr(discovery, "_announced", lambda: {"broken": load})
    status, out, _ = run("backends")
    rows = [line.split() for line in out.splitlines()]
    assert (status, rows[2:4]) == (0, [["cpu", "CPU", "numpy.ndarray", "yes"], ["broken", "no"]])
    assert "broken: ImportError: its driver is missing" in out
    assert max(map(len, out.splitlines())) < 80


@pytest.mark.parametrize(
    "arguments",
    [
        ("--import", "my_ops", "table", "twice"),
        ("table", "twice", "--import", "deep/json.py"),  # a name that is taken
    ],
)
def test_import_loads_a_users_operators_first(tmp_path, arguments):
    (tmp_path / "deep").mkdir()
    for name in ("my_ops.py", "deep/json.py"):
        (tmp_path / name).write_text(MODULE)
    done = in_a_process(*arguments, folder=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("mine::twice(Tensor x) -> Tensor")


def test_bench_shows_progress_the_layers_and_numpy(run):
    status, out, err = run(*BENCH)
    assert (status, err.splitlines()[-1]) == (0, "[1/1] small: sin(a)")
    for part in (
        "binding",
        "keys and look-up",
        "by autograd",
        "by a mode",
        "by boxing",
        "in NumPy",
    ):
        assert part in out
    assert ["small", "tdispatch", "NumPy", "ratio", "target"] in map(str.split, out.splitlines())


def test_bench_leaves_out_the_targets_when_asked(run, tmp_path):
    status, out, _ = run(*BENCH, "--without-targets", "--plot", "plot.svg")
    assert status == 0
    assert ["small", "tdispatch", "NumPy", "ratio"] in map(str.split, out.splitlines())
    assert "target" not in set(ElementTree.parse(tmp_path / "plot.svg").getroot().itertext())


def test_bench_prints_nothing_but_json_when_asked(run):
    (case,) = json.loads(run(*BENCH, "--json")[1])["cases"]
    assert case["ratio"] == case["seconds"]["tdispatch"] / case["seconds"]["NumPy"]


def test_bench_plots_and_compares_with_a_file_that_it_wrote(run, tmp_path):
    assert run(*BENCH, "--json", "old.json")[0] == 0
    (case,) = json.loads((tmp_path / "old.json").read_text())["cases"]
    status, out, _ = run(*BENCH, "--compare", "old.json", "--plot", "plot.svg")
    (row,) = (line.split() for line in out.splitlines() if line.startswith("sin(a)"))
    assert (status, row[-2]) == (0, f"{case['ratio']:.2f}")
    texts = set(ElementTree.parse(tmp_path / "plot.svg").getroot().itertext())
    assert {"sin(a)", "tdispatch", "target"} <= texts


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "required: COMMAND"),
        (("tables",), "invalid choice"),
        (("table",), "required: OP"),
        (("ops", "a", "b\nc"), "unrecognized arguments"),
        (("ops", "matmull"), "Did you mean 'matmul'"),
        (("table", "matmull"), "Did you mean 'core::matmul'"),
        (("table", "add.otu"), "core::add.out"),
        (("table", ""), "no operator"),
        (("table", "::"), "no operator"),
        (("ops", "--import", "no_such_module"), "can't import no_such_module"),
        (("ops", "--import", "absent/numpy.py"), "can't import absent/numpy.py"),
        (("ops", "--import", "exits.py"), "SystemExit"),
        (("ops", "--import", "old.json"), "can't import"),
        (("bench", "smal:"), "The groups are"),
        (("bench", "--rounds", "0"), "at least 1"),
        (("bench", "--rounds", "many"), "invalid int"),
        (("bench", "--json", "absent/new.json"), "there is no folder absent"),
        (("bench", "--json", "."), "it is a folder"),
        (("bench", "--plot", "plot.txt"), "ends in .png"),
        (("bench", "--compare", "absent.json"), "can't read absent.json"),
        (("bench", "--compare", "exits.py"), "is not from `tdispatch bench --json`"),
        (("bench", "--compare", "old.json"), "it has no 'cases'"),
        (("bench", "--compare", "text.json"), 'its format is "1", not 1'),
    ],
)
def test_bad_input_gives_one_line_and_a_failing_status_at_once(run, tmp_path, arguments, message):
    (tmp_path / "exits.py").write_text("raise SystemExit(0)")
    (tmp_path / "old.json").write_text('{"format": 1}')
    (tmp_path / "text.json").write_text('{"format": "1"}')
    status, out, err = run(*arguments)
    assert (status in (1, 2), out, err.count("\n")) == (True, "", 1)
    assert err.startswith("tdispatch: ")
    assert message in err


@pytest.mark.parametrize("argument", ["ops", "--help"])
def test_a_closed_pipe_is_no_error(argument):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        done = in_a_process(argument, stdout=pipe)
    assert (done.returncode, done.stderr) == (0, "")

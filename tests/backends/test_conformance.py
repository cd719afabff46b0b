import array_api_strict
import numpy as np
import pytest
from backends import libraries
from walks import portable_names, walked_names

from tdispatch.testing.conformance import main


def report(capsys, *arguments):
    status = main(["toy", "--dtypes", "float64", *arguments])
    lines = capsys.readouterr().out.partition("\n\n")[0].splitlines()
    return status, [" ".join(line.partition(":")[0].split()) for line in lines if line[0] != " "]


def test_a_clear_refusal_is_reported_and_is_no_failure(capsys):
    with libraries.strict(overrides={"sin": None}):
        found = report(capsys, "--only", "sin", "exp", "bitwise_or")
    assert found == (0, ["passed bitwise_or", "passed exp", "refused sin"])


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("sin", {"sin": array_api_strict.cos}),
        ("tanh", {"tanh": lambda x: 1 / 0}),
        ("sin", {"cos": array_api_strict.sin}),
        ("copy", {"asarray": lambda x, **_: array_api_strict.asarray(x)[...]}),
    ],
    ids=["a wrong value", "a crash", "a wrong gradient", "a copy that is a view"],
)
def test_a_fault_fails_with_a_status_of_1(capsys, name, overrides):
    with libraries.strict(overrides=overrides):
        assert report(capsys, "--only", name) == (1, [f"failed {name}"])


def test_a_bare_backend_is_refused_what_it_has_no_kernel_for(capsys):
    with libraries.bare():
        assert report(capsys, "--only", "add") == (0, ["refused add"])


def test_every_built_in_passes_by_the_host(capsys):
    with libraries.bare(fallback="cpu"):
        status, lines = report(capsys, "--seeds", "1", "--only", *walked_names())
    assert (status, [line for line in lines if not line.startswith("passed")]) == (0, [])


def test_every_built_in_passes_on_numpy_through_the_adapter(capsys):
    with libraries.subclass(), np.errstate(all="ignore"):
        status, lines = report(capsys, "--seeds", "1", "--only", *portable_names())
    assert (status, [line for line in lines if not line.startswith("passed")]) == (0, [])


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["nowhere"], "unknown device"),
        (["cpu", "--import", "no_such_module"], "no_such_module"),
        (["cpu", "--only", "sine"], "no built-in is named sine"),
        (["cpu", "--seeds", "0"], "nothing to run"),
    ],
)
def test_a_bad_command_is_an_error_and_not_a_pass(capsys, arguments, text):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert text in capsys.readouterr().err

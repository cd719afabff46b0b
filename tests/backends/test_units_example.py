"""The example of physical units."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

import tdispatch as td

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "units.py")


@pytest.fixture
def units():
    example = SimpleNamespace(**runpy.run_path(EXAMPLE))
    with td.library.Library("_", "IMPL") as lib, example.register(lib):
        yield example


def shown(x):
    return x.tolist(), repr(x.metadata)


def test_it_runs(capsys):
    runpy.run_path(EXAMPLE, run_name="__main__")
    printed = capsys.readouterr().out
    assert "speed: 10.43 m s^-1" in printed
    assert "metadata=m s^-2" in printed


def test_metres_times_a_plain_tensor_is_metres_and_plus_seconds_an_error(units):
    metres, seconds = units.quantity([1, 2], metres=1), units.quantity([4, 4], seconds=1)
    assert shown(td.asarray([3.0, 4.0]) * metres) == ([3, 8], "m")
    assert shown(2 / seconds) == ([0.5, 0.5], "s^-1")
    for other in (seconds, td.ones(2), 1):
        with pytest.raises(ValueError, match="can't add m and"):
            metres + other
    with pytest.raises(td.MissingKernelError, match="declined"):
        td.sin(metres)


def test_a_gradient_has_its_unit_under_jit_and_vmap(units):
    def speed(time, weights):
        return td.sum(weights * distance / time)

    distance, time = units.quantity([8, 8], metres=1), units.quantity([1, 2], seconds=1)
    jitted = td.jit(td.grad(speed), strict=True)
    for n in range(1, 6):
        assert shown(jitted(time, td.ones(2) * n)) == ([-8 * n, -2 * n], "m s^-2")
    assert jitted.replays
    assert shown(jitted(units.quantity([1, 2], metres=1), td.ones(2))) == ([-8, -2], "m^-1")
    assert shown(td.vmap(speed, (None, 0))(time, td.eye(2))) == ([8, 4], "m s^-1")
    assert shown(td.vmap(td.grad(speed), (None, 0))(time, td.eye(2))) == (
        [[-8, 0], [0, -2]],
        "m s^-2",
    )

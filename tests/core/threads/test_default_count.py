import os

import pytest
from processes import on_linux

from tdispatch._core.threads import default_count as module
from tdispatch._core.threads.default_count import default_count, quotas


@pytest.fixture(autouse=True)
def _unset(monkeypatch):
    monkeypatch.delenv("TDISPATCH_NUM_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.mark.parametrize(
    ("ours", "openmps", "count"), [("5", "3", 5), (" 5\r\n", "x", 5), ("", "3", 3), ("", "4,2", 4)]
)
def test_our_variable_comes_before_openmps(monkeypatch, ours, openmps, count):
    monkeypatch.setenv("TDISPATCH_NUM_THREADS", ours)
    monkeypatch.setenv("OMP_NUM_THREADS", openmps)
    assert default_count() == count


@pytest.mark.parametrize("name", ["TDISPATCH_NUM_THREADS", "OMP_NUM_THREADS"])
@pytest.mark.parametrize("text", ["0", "-2", "two", "1.5", ","])
def test_an_unreadable_variable_is_named(monkeypatch, name, text):
    monkeypatch.setenv(name, text)
    with pytest.raises(ValueError, match=f"{name} must be a number of threads.*Got '{text}'"):
        default_count()


@on_linux
@pytest.mark.parametrize(("cores", "limits", "count"), [(8, [], 8), (8, [6, 3], 3), (2, [6], 2)])
def test_else_it_is_the_least_of_the_mask_and_the_quotas(monkeypatch, cores, limits, count):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cores)))
    monkeypatch.setattr(module, "quotas", lambda: limits)
    assert default_count() == count


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, [3]),
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "max 100000"}, [2]),
        ("0::/outside:x", {"cpu.max": "5000 100000"}, [1]),
        (
            "3:cpuset:/\n2:cpu,cpuacct:/docker/1",
            {"cpu,cpuacct/cpu.cfs_quota_us": "400000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            [4],
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
        ("", {}, []),
    ],
)
def test_quotas_of_both_versions_of_cgroups(tmp_path, groups, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {**files, "proc/self/cgroup": groups}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text and f"{text}\n")
    assert list(quotas(str(tmp_path))) == expected

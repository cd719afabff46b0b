"""How many threads to use when nobody has said: more than the process may run is slow."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress


def default_count() -> int:
    for name in ("TDISPATCH_NUM_THREADS", "OMP_NUM_THREADS"):
        if text := os.environ.get(name, "").strip():
            return _count_in(name, text)
    has_mask = hasattr(os, "sched_getaffinity")
    return min([len(os.sched_getaffinity(0)) if has_mask else os.cpu_count() or 1, *quotas()])


def _count_in(name: str, text: str) -> int:
    # OpenMP's may list a count for each level of nesting.
    first = text.partition(",")[0] if name.startswith("OMP") else text
    with suppress(ValueError):
        if int(first) >= 1:
            return int(first)
    raise ValueError(
        f"the environment variable {name} must be a number of threads, 1 or more. Got {text!r}"
    )


def quotas(root: str = "") -> Iterator[int]:
    """The cores' worth of time that the process's cgroup may use, and each one above it."""
    for line in _read(f"{root}/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        names = path.rstrip("/").split("/")
        for depth in range(len(names)):  # a container sees its own cgroup at the top
            folder = "/".join([root, "sys/fs/cgroup", controllers, *names[: depth + 1]])
            words = " ".join(_read(f"{folder}/{file}") for file in files).split()
            if len(words) == 2 and words[0].isdigit():  # else "max", or -1
                yield math.ceil(int(words[0]) / int(words[1]))


def _read(path: str) -> str:
    with suppress(OSError), open(path, errors="surrogateescape") as file:
        return file.read()
    return ""

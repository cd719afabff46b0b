"""A fork waits while another thread imports a backend's library.

Python does not release, in a child, the import locks of the threads that it leaves behind, so the
child would wait for that library for ever. Our own modules are imported under the registry's lock,
which a fork takes. A library can't be: it may need that lock in another thread that imports it.
"""

import os
import time
from _thread import get_ident
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from tdispatch._core.base.locking import locked

_PATIENCE = 30.0  # seconds. The import may be waiting for the very thread that forks.
_imports: set[tuple[str, int, int]] = set()  # those under way: name, process and thread


def holding_off_forks(name: str, load: Callable[[], Any]) -> Any:
    """`load()`, which imports what `name` needs."""
    mine = (name, os.getpid(), get_ident())
    if mine in _imports:
        return load()
    if any(other == name and process != os.getpid() for other, process, _ in list(_imports)):
        raise ImportError(
            f"this process was forked while another thread was importing {name}. "
            "Use it once before the fork, or start processes by 'spawn'"
        )
    try:
        with locked():  # not while a fork is under way
            _imports.add(mine)
        _wait_ahead_of_other_hooks()
        return load()
    finally:
        _imports.discard(mine)


def _wait() -> None:
    process, thread, deadline = os.getpid(), get_ident(), time.monotonic() + _PATIENCE
    while any(p == process and t != thread for _, p, t in list(_imports)):
        if time.monotonic() > deadline:
            return
        time.sleep(0.002)


def _wait_at_fork() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_wait)


@cache
def _wait_ahead_of_other_hooks() -> None:
    """These two modules take locks at a fork, which an import may need. Newer hooks run first."""
    import_module("logging")
    import_module("concurrent.futures.thread")
    _wait_at_fork()


_wait_at_fork()

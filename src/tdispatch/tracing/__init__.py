"""`jit`: run a function for real, note its steps, and replay them. `docs/jit.md` is the manual."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, overload

from tdispatch._core.base.locking import locked

if TYPE_CHECKING:
    from tdispatch.tracing.jitted import Jitted


@overload
def jit(f: Callable[..., Any], *, strict: bool = False) -> "Jitted": ...
@overload
def jit(*, strict: bool = False) -> Callable[[Callable[..., Any]], "Jitted"]: ...
def jit(f: Any = ..., *, strict: bool = False) -> Any:
    """A function that gives what `f` gives, bit for bit, and makes the same writes, but sooner.

    It runs `f` for real until two runs have taken the same steps, and then replays those from C.
    Loops, branches and writes in place stay plain Python. What `f` captures is never stale. Where
    replay can't help, `f` just runs after one warning, or with `strict=True` raises `JitError`.
    """
    if type(strict) is not bool:
        raise TypeError(f"jit: strict must be True or False, got {type(strict).__name__}")
    if f is ...:
        return partial(jit, strict=strict)
    if not callable(f):
        raise TypeError(f"jit needs a function, got {type(f).__name__}")
    with locked():  # imported late, which keeps `import tdispatch` quick, and whole before a fork
        from tdispatch.tracing.jitted import Jitted
    return Jitted(f, strict)

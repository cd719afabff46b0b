"""Why a function is not replayed, and the way out."""

import sys
from typing import Any, NamedTuple

from tdispatch.library.sources import PACKAGE, Source
from tdispatch.tracing import limits

_OUTSIDE = "Do that outside the jitted function"
_INSIDE_OUT = "Jit the whole derivative instead, as in td.jit(td.grad(f))"
_TEXTS = {
    "array": "it takes the array out of a tensor on {}. Call operators on the tensor instead",
    "bytes": (
        f"its program would need more than {limits.BYTES >> 20} MiB. "
        "Jit a smaller part, or pass a large ndarray as an argument"
    ),
    "callback": "it sets np.errstate to call or log. Set that around the call instead",
    "changed argument": "it changes a {} that it is given. Return a new one instead",
    "changed state": "it changes {}. Return the new value instead, or write to a tensor in place",
    "foreign array": "it reaches {}, an array that may change unseen. Make that a tensor first",
    "history": (
        "it sets or fills .grad of an outside tensor, or changes that tensor's history. Return "
        "the gradient instead, as td.jit(td.grad(f)) does"
    ),
    "iterator": f"it may take from the iterator {{}}. {_OUTSIDE}, and pass the item",
    "kernel's state": (
        "it sets {} around a user's kernel, and a replay would not. Pass the value to the operator"
    ),
    "missing": (
        "its runs keep taking other steps, as for a clock, or a shape that depends on values. Pass "
        "what changes as an argument, and choose between values with td.where"
    ),
    "no path": (
        "it reads memory that is neither an argument's nor reached through the names in its code. "
        "Pass that tensor or array as an argument"
    ),
    "outer graph": f"its backward may reach hooks or calls recorded outside it. {_INSIDE_OUT}",
    "places": (
        f"it reaches more than {limits.PLACES:,} values through the names in its code. "
        "Pass the tensors that it needs as arguments"
    ),
    "raised": "{} raised an error, which it caught. Test for that case before the call",
    "random": "it draws random numbers from {}. Draw them outside, and pass them as an argument",
    "read": (
        "its runs keep taking other steps, and it reads values: by .item(), an `if`, math, NumPy, "
        "or a float for an operator's option. Compute with operators, as the functions of "
        "tdispatch.numpy do, and choose with td.where"
    ),
    "read after kernel": (
        "it reads a value after a user's kernel has run. Read it before, or outside the function. "
        "If NumPy reads it, call tdispatch.numpy instead"
    ),
    "recorded": f"a gradient is being recorded through it. {_INSIDE_OUT}",
    "result": "it returns a {}. Return tensors and numbers, in tuples, lists and dicts",
    "signatures": (
        "its arguments keep changing in shape, layout or value. Only tensors, arrays and floats "
        "may change their values: an int, a string or any other object needs a program of its own"
    ),
    "steps": f"it takes more than {limits.STEPS:,} steps. Jit the body of its loop instead",
    "threads": "it hands work to other threads, through {}. Jit what each thread runs instead",
    "undo": (
        "it writes a few elements spread over a large argument, all of which a replay would have "
        f"to save. {_OUTSIDE}"
    ),
    "unsteady": (
        "{} keeps changing between calls. Pass it as an argument, or keep it in a tensor that you "
        "write in place"
    ),
    "unseen write": "NumPy writes to an array that operators read too. Write through a tensor",
}
# These may be true of one run alone, as of a first that fills a cache.
_PASSING = ("changed state", "kernel's state", "no path", "raised", "random")


class Reason(NamedTuple):
    kind: str
    details: tuple[Any, ...] = ()
    source: Source | None = None

    @property
    def may_pass(self) -> bool:
        return self.kind in _PASSING

    def __str__(self) -> str:
        return _TEXTS[self.kind].format(*self.details)


def users_line(outermost: object) -> Source | None:
    """The innermost line that is not the library's own, beneath the frame `outermost`."""
    frame: Any = sys._getframe(1)
    while frame is not None and frame is not outermost:
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return Source(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return None

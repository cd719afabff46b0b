"""Who answers a call of NumPy's on tensors: one operator, several, or NumPy itself.

A call keeps NumPy's meaning whoever does. One operator answers wherever it means the same. Several
answer, through `numpy_functions`, only where NumPy can't, since programs rely on getting NumPy's
own types from those calls. In `tdispatch.numpy` they always do.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, cast

from tdispatch._core.base.context import is_recording
from tdispatch._core.base.locking import locked
from tdispatch._core.calls.bind import tensors_in
from tdispatch._core.calls.refusals import is_refusal
from tdispatch._core.tensors.batched import level_of
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library import registry
from tdispatch.operators._declare import Function
from tdispatch.operators.tensor.numpy_fallback import run_on_numpy

Args = tuple[Any, ...]
Kwargs = dict[str, Any]


class Call(NamedTuple):
    """`fn(*args, **kwargs)`. `name` is as under `numpy`: "linalg.inv", or "ufunc.outer"."""

    name: str
    fn: Function
    args: Args
    kwargs: Kwargs
    prefers_operators: bool = False

    def tensors(self) -> list[Tensor]:
        return tensors_in([self.args, *self.kwargs.values()])

    def is_beyond_numpy(self) -> bool:
        """Whether a tensor in it is being recorded, is batched or is off the CPU."""
        return any(
            (x.requires_grad and is_recording()) or level_of(x) is not None or x.device != "cpu"
            for x in self.tensors()
        )

    def answer(self, by_one_operator: Callable[[], Any] | None = None) -> Any:
        """`by_one_operator` returns NotImplemented, or refuses, where it doesn't mean the same."""
        result, refusal = NotImplemented, None
        try:
            if by_one_operator is not None:
                result = by_one_operator()
        except (TypeError, ValueError) as error:
            if not is_refusal(error):
                raise
            refusal = error
        try:
            if result is NotImplemented:
                result = self._by_operators()
            return self._by_numpy(refusal) if result is NotImplemented else result
        finally:
            del refusal  # its traceback holds this frame

    def _by_operators(self) -> Any:
        if not (self.prefers_operators or self.is_beyond_numpy()):
            return NotImplemented
        written = numpy_functions().FUNCTIONS.get(self.name)
        if written is None:
            return NotImplemented
        owner = (cast(Any, self.fn).__self__,) if self.name.startswith("ufunc.") else ()
        return written.attempt((*owner, *self.args), self.kwargs)

    def _numpy_may_try(self, refusal: Exception) -> bool:
        """Or else the operator's own error says more than a refusal to leave a device or graph."""
        if type(refusal) is TypeError:
            return all(x.device == "cpu" for x in self.tensors())
        return not self.is_beyond_numpy()

    def _by_numpy(self, refusal: Exception | None) -> Any:
        if refusal is None:
            return run_on_numpy(self.fn, self.args, self.kwargs)
        if self._numpy_may_try(refusal):
            try:
                return run_on_numpy(self.fn, self.args, self.kwargs)
            except type(refusal):
                pass  # NumPy agrees, and ours names the operator
        try:
            raise refusal
        finally:
            del refusal


@cache
def numpy_functions() -> Any:
    """Imported by the first call that needs it, to keep `import tdispatch` quick."""
    with locked():
        return import_module("tdispatch.operators.numpy_functions")


registry.deferred["core::numpy_*"] = numpy_functions

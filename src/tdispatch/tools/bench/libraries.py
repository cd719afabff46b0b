"""The libraries that the suite runs on, behind the few things in which they differ."""

from collections.abc import Callable
from contextlib import ExitStack
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

import tdispatch as td

Function = Callable[..., Any]


class Library(NamedTuple):
    name: str
    version: str
    xp: Any
    asarray: Function
    # From `f(xp, *arrays)` to a function of those arrays that gives the gradient for the first.
    gradient: Callable[[Function], Function] | None = None


def _by_backward(xp: Any) -> Callable[[Function], Function]:
    def transform(f: Function) -> Function:
        def gradient(first: Any, *rest: Any) -> Any:
            leaf = first.detach().requires_grad_()
            f(xp, leaf, *rest).backward()
            return leaf.grad

        return gradient

    return transform


def _by_transform(grad: Function, xp: Any) -> Callable[[Function], Function]:
    return lambda f: grad(lambda *arrays: f(xp, *arrays))


def _torch() -> Library:
    torch = import_module("torch")
    torch.set_num_threads(1)
    torch.set_default_dtype(torch.float64)
    return Library("PyTorch", torch.__version__, torch, torch.tensor, _by_backward(torch))


def _jax() -> Library:
    jax = import_module("jax")
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    jax.config.update("jax_default_device", jax.devices("cpu")[0])  # nothing waits for a GPU
    return Library(
        "JAX", jax.__version__, jax.numpy, jax.numpy.array, _by_transform(jax.grad, jax.numpy)
    )


def _autograd() -> Library:
    autograd, xp = import_module("autograd"), import_module("autograd.numpy")
    version = import_module("importlib.metadata").version("autograd")
    return Library("autograd", version, xp, np.array, _by_transform(autograd.grad, xp))


def _numexpr() -> Library:
    numexpr = import_module("numexpr")
    return Library("numexpr", numexpr.__version__, numexpr, np.array)


OURS = Library("tdispatch", td.__version__, td, td.array, _by_backward(td))
NUMPY = Library("NumPy", np.__version__, np, np.array)
_PEERS = {"torch": _torch, "jax": _jax, "autograd": _autograd, "numexpr": _numexpr}


def use_threads(library: Library, count: int, cleanup: ExitStack) -> None:
    """Until `cleanup` closes. tdispatch, PyTorch and numexpr spell this alike."""
    cleanup.callback(library.xp.set_num_threads, library.xp.get_num_threads())
    library.xp.set_num_threads(min(count, getattr(library.xp, "MAX_THREADS", count)))


def installed(peers: bool = True) -> list[Library]:
    """Ours, NumPy, and the peers that are installed. Loading those sets their global options."""
    return [OURS, NUMPY, *(load() for name, load in _PEERS.items() if peers and find_spec(name))]

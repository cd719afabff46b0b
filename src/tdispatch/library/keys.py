"""The names of keys, and new layers."""

from collections.abc import Iterable
from contextlib import suppress

from tdispatch._core.base import keys as core
from tdispatch._core.base import upcalls
from tdispatch.errors import RegistrationError, did_you_mean
from tdispatch.library import registry
from tdispatch.library.journals import Journal

AUTOGRAD = "Autograd"
MODE = "Mode"
PROFILER = "_Profiler"  # above all others, from the first profile on. Tables leave it out.
IMPLICIT = "CompositeImplicitAutograd"
EXPLICIT = "CompositeExplicitAutograd"
NON_FUNCTIONAL = "CompositeExplicitAutogradNonFunctional"
# Its kernels are `fn(xp, ...)`, from which the adapter makes one for each library's backend.
PORTABLE = "ArrayAPI"
ALIASES = (AUTOGRAD, IMPLICIT, EXPLICIT, NON_FUNCTIONAL, PORTABLE)

_EARLIER_NAMES = {"Variable": AUTOGRAD, "DefaultBackend": EXPLICIT, "Math": IMPLICIT}

# A kernel for one of these waits for a backend of that name: ours, and PyTorch's.
_AWAITED = (
    *("CPU", "Meta", "CUDA", "Dask", "JAX"),
    *("XLA", "MPS", "XPU", "MTIA", "HPU", "PrivateUse1", "MkldnnCPU", "ZeroTensor"),
    *(
        kind + device
        for kind in ("Sparse", "SparseCsr")
        for device in ("CPU", "CUDA", "MPS", "Meta")
    ),
    *("Quantized" + device for device in ("CPU", "CUDA", "Meta")),
    *("NestedTensor" + device for device in ("CPU", "CUDA", "HPU", "Meta")),
    "CompositeImplicitAutogradNestedTensor",
)
_AWAITED_BY_TYPE = {name.lower(): name for name in _AWAITED}


def is_backend_key(key: str) -> bool:
    """Whether a canonical key is a backend's own, and not a layer or an alias."""
    return not (key in ALIASES or key.startswith(AUTOGRAD) or key in core.all_layers())


def backend_key(name: str) -> str | None:
    """The key for a backend's name or its device type."""
    for key, entries in list(registry.backends.items()):
        if name in (key, key.lower(), entries.device_type):
            return key
    return name if name in _AWAITED else _AWAITED_BY_TYPE.get(name)


def canonical_key(name: object) -> str:
    """The key that a name, an earlier name or a device type stands for. "" is the catch-all."""
    if isinstance(name, core.Device):
        name = name.type
    if not isinstance(name, str):
        raise TypeError(f"a key is named by a str such as 'CPU', got {type(name).__name__}")
    name = _EARLIER_NAMES.get(name, name) or IMPLICIT
    if name in ALIASES or name in core.all_layers():
        return name
    prefix = AUTOGRAD if name.startswith(AUTOGRAD) else ""
    rest = name.removeprefix(prefix)
    if backend_key(rest) is None:
        with suppress(ValueError):
            upcalls.find_device(rest.lower())  # an installed package may have this backend
    if backend := backend_key(rest):
        return prefix + backend
    backends = [*registry.backends, *_AWAITED]
    known = [*ALIASES, *core.all_layers(), *backends, *(AUTOGRAD + key for key in backends)]
    raise RegistrationError(
        f"unknown key {name!r}.{did_you_mean(name, known)} "
        "A new key comes from register_backend or register_key"
    )


def canonical_keys(types: str | Iterable[str] | None) -> list[str]:
    """The keys for one name or several. None and "default" stand for every backend."""
    names = [types] if isinstance(types, str) or not isinstance(types, Iterable) else list(types)
    if not names:
        raise RegistrationError("a kernel needs at least one key or device type; None means all")
    return [EXPLICIT if name in (None, "default") else canonical_key(name) for name in names]


def check_new_name(name: object, kind: str) -> None:
    """Refuse a name that a new layer or backend can't have."""
    if not isinstance(name, str):
        raise TypeError(f"a {kind} is named by a str, got {type(name).__name__}")
    if not (name.isidentifier() and name.isascii()):
        raise RegistrationError(f"a {kind}'s name is ASCII letters, digits and _, got {name!r}")
    if name.startswith(AUTOGRAD):
        raise RegistrationError(f"can't register {kind} {name!r}: Autograd<Backend> is reserved")
    taken = [*ALIASES, *_EARLIER_NAMES, *core.all_layers(), *registry.backends]
    for other in (*taken, *_AWAITED) if kind == "key" else taken:
        if other.lower() == name.lower():
            raise RegistrationError(f"can't register {kind} {name!r}: {other} is already a key")


def register_key(
    name: str, *, above: str | None = None, below: str | None = None
) -> registry.Handle:
    """Add a layer, directly `above` or `below` another; by default above all.

    Calls carry it inside `include_keys(name)`. It falls through for operators that have no kernel
    for it, unless it has a fallback. Returns a handle with `close()`.
    """
    if above is not None and below is not None:
        raise TypeError("register_key takes one of above= and below=, not both")
    given = below if above is None else above
    neighbour = None if given is None else canonical_key(given)
    return registry.Handle(lambda journal: add_layer(name, journal, neighbour, below is not None))


def add_layer(
    name: str, journal: Journal, neighbour: str | None = None, below: bool = False
) -> None:
    """Call it within `journal.atomically`."""

    def remove() -> None:
        if name in core.all_layers():
            core.remove_layer(name)
        registry.changed()

    check_new_name(name, "key")
    top = int(PROFILER in core.all_layers())
    position = top if neighbour is None else _position(neighbour, below)
    journal.note(remove)
    core.add_layer(name, position)
    registry.changed()


def _position(neighbour: str, below: bool) -> int:
    layers = list(core.all_layers())
    if neighbour.startswith(AUTOGRAD):
        neighbour = AUTOGRAD
    if neighbour in layers:
        return layers.index(neighbour) + below
    if is_backend_key(neighbour) and not below:
        return len(layers)
    raise RegistrationError(
        f"no layer can go {'below' if below else 'above'} {neighbour}. "
        f"The layers are {', '.join(layer for layer in layers if layer != PROFILER)}, "
        "and then comes the backend"
    )

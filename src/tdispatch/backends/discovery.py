"""Finding a backend by its device type or by one of its arrays, importing it when first met."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from typing import Any

from tdispatch._core.base.keys import Device
from tdispatch._core.base.locking import locked
from tdispatch._core.base.packages import package_of
from tdispatch.backends.backend import Backend
from tdispatch.backends.fork_safety import holding_off_forks
from tdispatch.backends.registration import by_array_class, by_type
from tdispatch.errors import did_you_mean

GROUP = "tdispatch.backends"
# The backends that ship here, by the package that their arrays come from.
_SHIPPED = {"cupy": "cuda", "dask": "dask", "jax": "jax", "jaxlib": "jax"}
# Another package may have one of this name or for SciPy's arrays, and that goes first.
SPARSE = "sparse"

_EXTRAS = {
    "cuda": "CuPy: pip install cupy-cuda12x or cupy-cuda13x, as your driver allows",
    "dask": "Dask and array-api-compat: pip install 'dask[array]' array-api-compat",
    "jax": "JAX: pip install jax",
    SPARSE: "SciPy: pip install scipy",
}


@cache
def _announced() -> dict[str, Callable[[], Any]]:
    """For each device type of an installed package, what loads its entry point."""
    found: dict[str, Callable[[], Any]] = {}
    with locked():  # so that no child is forked with half a module
        from importlib.metadata import distributions

        for package in distributions():
            with suppress(Exception):  # one package's malformed metadata must not hide the others
                for point in package.entry_points.select(group=GROUP):
                    found.setdefault(point.name.lower(), point.load)
    return found


def _shipped(device_type: str) -> Callable[[], Any]:
    try:
        module = import_module(f"tdispatch.backends.{device_type}")
    except ImportError as error:
        raise ImportError(f"{error}. It needs {_EXTRAS[device_type]}") from error
    register: Callable[[], Any] = module.register
    return register


def _register(device_type: str, load: Callable[[], Any]) -> None:
    loaded = load()
    with locked():  # of several threads, one registers it
        if device_type not in by_type and callable(loaded):  # a module registers as it loads
            loaded()


def _load(device_type: str) -> Backend:
    if device_type in _SHIPPED.values() or (device_type == SPARSE and SPARSE not in _announced()):
        load: Callable[[], Any] | None = partial(_shipped, device_type)
    else:
        if device_type not in _announced():
            _announced.cache_clear()  # it may have been installed since
        load = _announced().get(device_type)
    if load is None:
        known = list(dict.fromkeys([*by_type, *_EXTRAS, *_announced()]))
        raise ValueError(
            f"unknown device {device_type!r}.{did_you_mean(device_type, known)} "
            f"The device types are {', '.join(known)}"
        )
    try:
        if device_type not in by_type:
            holding_off_forks(device_type, partial(_register, device_type, load))
    except (Exception, SystemExit) as error:
        raise ValueError(
            f"the device {device_type!r} is not available: {type(error).__name__}: {error}"
        ) from error
    if device_type not in by_type:
        raise ValueError(
            f"the entry point {device_type!r} in {GROUP} registered no backend of that name"
        )
    return by_type[device_type]


def find_device(name: object) -> Device:
    """The device that a name such as "cpu", "cuda" or "cuda:1" stands for."""
    if not isinstance(name, str):
        raise TypeError(f"a device is named by a str such as 'cpu', got {type(name).__name__}")
    device_type, colon, index = name.partition(":")
    if colon and not (index.isascii() and index.isdigit()):
        raise ValueError(f"a device is named 'type' or 'type:index', got {name!r}")
    backend = by_type.get(device_type) or _load(device_type)
    return backend.device(int(index) if colon else None)


def find_backend(value: object) -> Backend | None:
    """The backend whose array this is. None for anything else, and for the CPU's."""
    cls = type(value)
    if cls not in by_array_class:
        backend = _registered_for(value)
        if backend is None and hasattr(value, "shape") and hasattr(value, "dtype"):
            _load_for(value)
            backend = _registered_for(value)
        if backend is None and not hasattr(cls, "shape"):
            return None  # another instance may have a shape
        by_array_class[cls] = backend
    return by_array_class.get(cls)


def _registered_for(value: object) -> Backend | None:
    """The one with the nearest class. JAX's tracers are instances of a class not among theirs."""
    classes = type(value).__mro__
    backends = [
        backend
        for backend in list(by_type.values())
        if backend.name != "CPU" and backend.array_type and isinstance(value, backend.array_type)
    ]
    return min(
        backends,
        key=lambda b: classes.index(b.array_type) if b.array_type in classes else len(classes),
        default=None,
    )


def _load_for(value: object) -> None:
    package = package_of(type(value).__module__)
    if package in _SHIPPED:
        if _SHIPPED[package] not in by_type:
            _load(_SHIPPED[package])
    elif package not in ("numpy", "tdispatch"):
        for device_type in _announced():  # nothing says whose array it is until they are loaded
            with suppress(ValueError):
                _load(device_type)
        if hasattr(value, "tocsr") and _registered_for(value) is None:
            with suppress(ValueError):  # the program has a SparseCPU of its own
                _load(SPARSE)


def available() -> list[str]:
    """The device types that work here. This imports every backend that is installed."""
    return list(filter(_works, known_types()))


def known_types() -> list[str]:
    """The device types that are registered, shipped or announced, whether or not they work."""
    _announced.cache_clear()
    return list(dict.fromkeys([*by_type, *_EXTRAS, *_announced()]))


def _works(device_type: str) -> bool:
    try:
        find_device(device_type)
    except Exception:
        return False
    return True


def as_kernel(fn: Any) -> Any:
    """A function for a kernel object of CuPy's. Anything else stays as it is."""
    if package_of(type(fn).__module__) != "cupy":
        return fn
    cuda = holding_off_forks("cuda", partial(import_module, "tdispatch.backends.cuda"))
    return cuda.as_kernel(fn)

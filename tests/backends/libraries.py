"""Small array libraries, one of each kind that a backend can be."""

from contextlib import contextmanager
from types import SimpleNamespace

import array_api_strict
import numpy as np

import tdispatch as td


class Opaque:
    """It has a shape and a dtype, and can't be indexed or written."""

    def __init__(self, values):
        self.values, self.shape, self.dtype = values, values.shape, values.dtype


class Writable(Opaque):
    def __setitem__(self, index, other):
        self.values[index] = other.values


class Subclass(np.ndarray):
    pass


def bare(cls=Opaque, **fields):
    return td.register_backend(
        "Toy", array_type=cls, from_host=cls, to_host=lambda array: array.values, **fields
    )


@contextmanager
def boxed(give):
    """A bare backend with one fallback, which hands each new ndarray to `give`."""

    def moved(value):
        if isinstance(value, list):
            return list(map(moved, value))
        is_ours = isinstance(value, td.Tensor) and value.device == "toy"
        return td.asarray(value.array.values) if is_ours else value

    def fallback(op, *args, **kwargs):
        named = {key: "cpu" if key == "device" else moved(value) for key, value in kwargs.items()}
        result = op(*map(moved, args), **named)
        if any(argument.is_write for argument in op.schema.arguments):
            return None
        return [give(x.numpy()) for x in result] if type(result) is list else give(result.numpy())

    with bare(), td.library.Library("_", "IMPL") as lib:
        lib.fallback(fallback, "Toy")
        yield


def strict(**fields):
    array_type = type(array_api_strict.asarray(0))
    return td.register_backend("Toy", array_type=array_type, xp=array_api_strict, **fields)


def subclass(**fields):
    def from_host(values):
        return values.view(Subclass)

    xp = SimpleNamespace(**vars(np))
    return td.register_backend("Toy", array_type=Subclass, xp=xp, from_host=from_host, **fields)


def _set_in_a_copy(array, index, value):
    changed = array_api_strict.asarray(array, copy=True)
    changed[index] = value
    return changed


def immutable(**fields):
    return strict(set_at=_set_in_a_copy, **fields)

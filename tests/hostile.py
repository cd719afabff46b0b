"""Arguments at the edges of each schema type, and beyond them."""

import contextlib
import warnings

import numpy as np

import tdispatch as td
from tdispatch.schema.types import canonical

# Nothing in between, since a size of a few billion would be granted and filled.
SIZES = [-1, -2, 0, 1, 2, 3, 63, 64, 65, 2**45, 2**62, 2**63 - 1, 2**63, -(2**63), 2**64, 10**40]
NUMBERS = [*SIZES, True, 0.0, -0.5, 2.5, 1e300, 5e-324, np.inf, -np.inf, np.nan, 1j]
DTYPES = ["bool", "int8", "int64", "uint8", "uint64", "float16", "float32", "float64", "complex128"]
SHAPES = [(), (1,), (3,), (0,), (2, 2), (3, 3), (2, 3), (0, 3), (3, 0), (0, 0), (2, 3, 3)]
SHAPES += [(1, 2, 2, 2), (0, 2, 2, 2), (2, 1, 0, 1, 2), (1,) * 63, (1,) * 62 + (2, 2)]
VAST = [(2**63 - 1,), (2**62,), (2**31, 2**31), (3, 2**60), (0, 2**62), (2**62, 0), (2**20,) * 3]
WORDS = ["", "C", "F", "left", "right", "fro", "nuc", "ortho", "reduced", "ij", "ii->i", "\0\ud800"]


class Raising:
    """Fails at whatever is asked of it."""

    def fail(self, *_args, **_kwargs):
        raise ZeroDivisionError

    __index__ = __array__ = __eq__ = __len__ = __iter__ = __float__ = __bool__ = fail
    __hash__ = None


class Emptying:
    """A number that empties the list that it is read from."""

    def __init__(self, items):
        self.items = items

    def __index__(self):
        self.items.clear()
        return 1

    __int__ = __index__

    def __array__(self, dtype=None, copy=None):
        return np.array(self.__index__(), dtype)


class Posing(np.float64):
    dtype = None


def junk(rng):
    emptied, itself, deep = [], [], [1]
    emptied += [Emptying(emptied), 2, 3]
    itself.append(itself)
    for _ in range(65):
        deep = [deep]
    plain = [None, "x", b"x", object(), {}, [], (), [[]], [None], ..., slice(None), int, 1.5, 1]
    arrays = [np.array(["a"]), np.array([None]), np.ones(3, ">f8"), np.datetime64(1, "s")]
    odd = [Raising(), [Raising()], Posing(1), td.Tensor, td.Tensor.__new__(td.Tensor)]
    return rng.choice([*plain, *arrays, *odd, emptied, itself, deep])


def tensor(rng, device, dtype):
    if device == "meta" and rng.random() < 0.3:
        return td.empty(rng.choice(VAST), dtype="int8", device="meta")
    shape = rng.choice(SHAPES)
    array = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
    layout = rng.randrange(8)
    if layout == 0:
        array = np.broadcast_to(np.ones((), dtype), shape)
    elif layout == 1:
        array = array.T
    elif layout == 2 and shape:
        array = array[::-1]
    elif layout == 3:
        array[...] = np.array(rng.choice([np.nan, -np.inf, -9e18, 9e18])).astype(dtype)
    is_leaf = array.dtype.kind in "fc" and rng.random() < 0.2
    return td.asarray(array, device=device, requires_grad=is_leaf)


def index(rng):
    items = [None, ..., rng.choice(SIZES), 0, slice(*(rng.choice([None, *SIZES]) for _ in "abc"))]
    return rng.choice([*items, (None,) * 65, tuple(rng.choices(items, k=rng.randrange(4)))])


def value_for(type_, rng, device, dtype):
    if rng.random() < 0.04:
        return junk(rng)
    if type_.is_optional:
        return None if rng.random() < 0.3 else value_for(type_.element, rng, device, dtype)
    if type_.is_list:
        count = type_.size if (type_.size or 0) > 1 else rng.choice([0, 1, 1, 1, 2, 2, 3, 64, 65])
        if count > 3:
            return [value_for(type_.element, rng, device, dtype)] * count
        return [value_for(type_.element, rng, device, dtype) for _ in range(count)]
    base = canonical(type_)
    if base == "Tensor" and rng.random() < 0.9:
        return tensor(rng, device, dtype if rng.random() < 0.6 else rng.choice(["int64", *DTYPES]))
    if base == "int":
        return rng.choice(SIZES if rng.random() < 0.4 else SIZES[:5])
    if base == "Any":
        return index(rng)
    pools = {"bool": [False, True], "str": WORDS, "ScalarType": DTYPES, "Device": [device]}
    return rng.choice(pools.get(base, NUMBERS))


def arguments_for(op, rng):
    device, dtype = rng.choice(["cpu", "cpu", "meta"]), rng.choice(DTYPES)
    return [value_for(argument.type, rng, device, dtype) for argument in op.schema.arguments]


@contextlib.contextmanager
def quietly():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield

# cython: embedsignature=True, embedsignature.format=clinic
"""What a call is dispatched on: its layers, in their order, and its device."""

cimport cython

from tdispatch._core.base import upcalls
from tdispatch.errors import RegistrationError, did_you_mean

from tdispatch._core.base.capi cimport rename_type

# By number. Numbers are never reused, so a tensor that outlives its backend can't reach another.
devices = []

VMAP = "td.vmap"  # the name of BATCHED. No layer of a user's can have it, as it is no identifier
BACKEND_BIT, BATCHED_BIT, TAPED_BIT = BACKEND, BATCHED, TAPED

cdef dict layers = {"Autograd": AUTOGRAD, "Mode": MODE}  # from high to low
# A closed layer's bit goes to the back, since some context may still include it.
cdef list free_bits = [1 << position for position in range(3, MAX_LAYERS + 1)]


@cython.final
@cython.binding(False)
cdef class Device:
    """Where a tensor's data is. Prints as, equals and hashes as its name: "cpu", "cuda:0".

    `type` is "cuda" there, and `index` 0. Without an index it is None. `backend` is its `Backend`.
    """

    def __cinit__(self):
        self.keys = BACKEND
        self.text = self.type = "cpu"

    def __init__(self, *_args, **_kwargs):
        raise TypeError("name a device by a string such as 'cpu', or take a tensor's .device")

    def __str__(self):
        return self.text

    def __repr__(self):
        return repr(self.text)

    def __format__(self, spec):
        return format(self.text, spec)

    def __hash__(self):
        return hash(self.text)

    def __eq__(self, other):
        if isinstance(other, Device):
            return self.text == (<Device>other).text
        return self.text == other if isinstance(other, str) else NotImplemented

    def __reduce__(self):
        return str, (self.text,)

    def __copy__(self):
        return self

    def __deepcopy__(self, _memo):
        return self


def new_device(backend, str type not None, index):
    """Number a device. The first two are the CPU and `meta`."""
    cdef Device device = Device.__new__(Device)
    device.backend, device.type, device.index = backend, type, index
    device.text = type if index is None else f"{type}:{index}"
    device.mixes = backend.mixes_with_cpu
    devices.append(device)
    device.keys = BACKEND | <Keys>(len(devices) - 1) << DEVICE_SHIFT
    return device


def all_layers():
    """Each layer's name and bit, from high to low."""
    return dict(layers)


def add_layer(str name not None, Py_ssize_t position):
    global layers
    if not free_bits:
        raise RegistrationError(f"can't register key {name!r}: at most {MAX_LAYERS} layers fit")
    ordered = list(layers.items())
    ordered.insert(position, (name, free_bits.pop(0)))
    layers = dict(ordered)


def remove_layer(str name not None):
    global layers
    remaining = dict(layers)
    free_bits.append(remaining.pop(name))
    layers = remaining


cpdef Keys layer_bit(object name) except 0:
    """The bit of a layer. Every backend's Autograd key names the one Autograd layer."""
    if not isinstance(name, str):
        raise TypeError(f"a key is named by a str, got {type(name).__name__}")
    bit = layers.get(name)
    if bit is not None:
        return bit
    backends = {(<Device>device).backend.name for device in devices}
    if name == "Variable" or (name.startswith("Autograd") and name[8:] in backends):
        return AUTOGRAD
    shown = [layer for layer in layers if not layer.startswith("_")]  # not the profiler's
    if name in backends:
        raise ValueError(
            f"{name!r} is a backend's key, where a layer is needed: {', '.join(shown)}. "
            "A call's backend comes from its arguments"
        )
    raise ValueError(
        f"unknown key {name!r}. The layers are {', '.join(shown)}.{did_you_mean(name, shown)}"
    )


cpdef Keys keys_from(Keys bit) noexcept:
    """A mask that keeps this layer or the backend, and everything beneath it."""
    cdef Keys mask = ~<Keys>0
    for higher in () if bit == BATCHED or bit == ALL_KEYS else layers.values():
        if <Keys>higher == bit:
            break
        mask &= ~<Keys>higher
    return mask


@cython.final
@cython.freelist(8)
@cython.binding(False)
cdef class KeySet:
    """The keys that a call has yet to pass. Iterating gives their names, from high to low."""

    def below(self, key):
        """These keys without `key` and those above it: what a layer hands to `redispatch`."""
        cdef Keys bit = layer_bit(key)
        return new_keyset(self.keys & keys_from(bit) & ~bit)

    def __iter__(self):
        backend = device_of(self.keys).backend.name
        if self.keys & BATCHED:
            yield VMAP
        for name, bit in layers.items():
            if self.keys & <Keys>bit:
                yield name + backend if bit == AUTOGRAD else name
        yield backend

    def __len__(self):
        return len([name for name in self])

    def __contains__(self, key):
        if key in ("Autograd", "Variable"):
            return self.keys & AUTOGRAD != 0
        return key in list(self)

    def __eq__(self, other):
        if not isinstance(other, KeySet):
            return NotImplemented
        return not (self.keys ^ (<KeySet>other).keys) & ~(TRACKED | TAPED)

    def __hash__(self):
        return hash(self.keys & ~(TRACKED | TAPED))

    def __repr__(self):
        return f"KeySet({', '.join(self)})"


cdef KeySet new_keyset(Keys keys):
    cdef KeySet keyset = KeySet.__new__(KeySet)
    keyset.keys = keys
    return keyset


def can_hold_gradient(Device device not None, Device of not None):
    """Whether a tensor on `of` may have its gradient on `device`."""
    return may_cross(device.keys, of.keys)


def device_for_data(Device beside not None):
    """`asarray`'s device for a number or a list that meets a tensor there. None leaves it be."""
    return None if beside.mixes else beside


def as_device(value):
    """The Device that a name stands for; the CPU for None."""
    if value is None:
        return devices[CPU_ID]
    return value if isinstance(value, Device) else upcalls.find_device(value)


rename_type(Device, "tdispatch.Device")
rename_type(KeySet, "tdispatch.KeySet")

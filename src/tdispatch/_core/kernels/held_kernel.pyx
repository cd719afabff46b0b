"""A table's entry that a user holds and calls. Its arguments are bound and checked as ever."""

cimport cython

from tdispatch._core.base.registry_changes import changes_so_far
from tdispatch.errors import AutogradError

from tdispatch._core.base.capi cimport tuple_items
from tdispatch._core.base.context cimport current
from tdispatch._core.base.keys cimport (
    ALL_KEYS,
    AUTOGRAD,
    BATCHED,
    LAYER_BITS,
    ROW_SHIFT,
    TAPED,
    TRACKED,
    Keys,
    KeySet,
    device_of,
    keys_from,
)
from tdispatch._core.calls.dispatch cimport Operator, Row, run_in


@cython.binding(False)
cdef class Held:
    """A subclass gives `_entry_for(device, variant)`: a row, and the bit at which to enter it.

    That refuses the devices which the kernel is not for.
    """

    cdef Operator op
    cdef dict entries  # (row, its bit, the keys from there down), by the number of the row
    cdef object changes  # of the registry, when those were computed

    def __cinit__(self, Operator op not None, *_args):
        self.op, self.entries = op, {}

    def call_boxed(self, keyset, /, *args, **kwargs):
        """Run the kernel, with those of the layers in `keyset` that are beneath its key."""
        if type(keyset) is not KeySet:
            raise TypeError(
                f"call_boxed expects a KeySet first, got {type(keyset).__name__}. "
                "A kernel that is registered with_keyset=True gets one"
            )
        values, own = self.op._bind(args, kwargs)
        cdef Keys bit, kept, given = (<KeySet>keyset).keys, keys = (<KeySet>own).keys
        row, bit, kept = self.entry_for(keys)
        if given & keys & AUTOGRAD & ~kept:
            raise AutogradError(
                f"{self!r} is beneath Autograd, which this call has yet to pass, so its gradient "
                "would be lost. Get the kernel at the Autograd key, or pass "
                "keyset.below('Autograd') if that is meant"
            )
        keys = keys & ~LAYER_BITS | given & (LAYER_BITS | TRACKED) | bit & current().allowed
        return run_in(<Row?>row, self.op, keys & kept, tuple_items(<tuple>values))

    cdef tuple entry_for(self, Keys keys):
        changes = changes_so_far()
        if changes != self.changes:
            self.entries, self.changes = {}, changes
        entries = self.entries
        entry = entries.get(keys >> ROW_SHIFT)
        if entry is None:
            row, bit = self._entry_for(device_of(keys), keys & (BATCHED | TAPED))
            entry = entries[keys >> ROW_SHIFT] = row, bit, keys_from(bit) if bit else ALL_KEYS
        return <tuple>entry

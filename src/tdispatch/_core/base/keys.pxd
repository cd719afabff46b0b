from libc.stdint cimport uint64_t

# The keys of a tensor or a call: a bit for each layer, and above them the number of its device.
ctypedef uint64_t Keys

cdef extern from *:
    """
    #define TD_KEY(bit) ((uint64_t)1 << (bit))
    """
    const Keys BACKEND "TD_KEY(0)"  # set in every call, and on every tensor that has a device
    const Keys MODE "TD_KEY(1)"
    const Keys AUTOGRAD "TD_KEY(2)"
    # Comes with AUTOGRAD, and stays when a call passes beneath that layer.
    const Keys TRACKED "TD_KEY(31)"
    const Keys GRAD_KEYS "(TD_KEY(2) | TD_KEY(31))"
    const Keys LAYER_BITS "(TD_KEY(31) - 2)"
    # These two choose the row, as the device does, so that no other call has to look past them.
    const Keys TAPED "TD_KEY(32)"  # within `checkpoint`
    const Keys BATCHED "TD_KEY(33)"  # on a tensor that stands for one example of a `vmap`
    const Keys DEVICE_BITS "(~(TD_KEY(34) - 1))"
    const Keys ALL_KEYS "(~(uint64_t)0)"

cdef enum:
    ROW_SHIFT = 32
    DEVICE_SHIFT = 34
    MAX_LAYERS = 30
    CPU_ID = 0
    META_ID = 1


cdef class Device:
    cdef readonly str type
    cdef readonly object index
    cdef readonly object backend
    cdef Keys keys
    cdef str text
    cdef bint mixes  # the CPU's tensors may stand beside its own in a call


cdef class KeySet:
    cdef Keys keys


cdef list devices

cdef KeySet new_keyset(Keys keys)
cpdef Keys layer_bit(object name) except 0
cpdef Keys keys_from(Keys bit) noexcept


cdef inline Py_ssize_t device_id(Keys keys) noexcept:
    return <Py_ssize_t>(keys >> DEVICE_SHIFT)


cdef inline Device device_of(Keys keys):
    return <Device>devices[device_id(keys)]


cdef inline bint mixes_with_cpu(Keys keys) noexcept:
    return device_id(keys) != CPU_ID and (<Device>devices[device_id(keys)]).mixes


cdef inline bint may_cross(Keys first, Keys second) noexcept:
    """Whether a tensor with the one keys may be the gradient of one with the others."""
    if device_id(first) == CPU_ID or device_id(second) == CPU_ID:
        if mixes_with_cpu(first | second):
            return True
    return device_id(first) == device_id(second)


cdef inline Keys on_meta(Keys keys) noexcept:
    return keys & ~DEVICE_BITS | <Keys>META_ID << DEVICE_SHIFT

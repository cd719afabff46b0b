"""What a DLPack capsule says of its memory. CuPy neither reads nor sets the flags."""

from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

cdef struct Elements:  # DLPack's DLTensor
    char* data
    int32_t device_type, device_id, ndim
    uint8_t code, bits
    uint16_t lanes
    int64_t* shape
    int64_t* strides  # in elements; NULL for C order
    uint64_t byte_offset

cdef struct Versioned:  # its DLManagedTensorVersioned
    uint32_t major, minor
    void* manager
    void* deleter
    uint64_t flags
    Elements elements

READ_ONLY, IS_COPIED = 1, 2


cdef Versioned* versioned(object capsule) except? NULL:
    """NULL for a capsule from before DLPack 1, which has no flags, or from after it."""
    if not PyCapsule_IsValid(capsule, "dltensor_versioned"):
        return NULL
    cdef Versioned* found = <Versioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned")
    return found if found.major == 1 else NULL


def flags_of(capsule):
    cdef Versioned* found = versioned(capsule)
    return 0 if found == NULL else found.flags


def with_flags(capsule, uint64_t flags):
    """The same capsule, with these set too if it has flags."""
    cdef Versioned* found = versioned(capsule)
    if found != NULL:
        found.flags |= flags
    return capsule


def bytes_of(capsule):
    """The addresses that an unversioned capsule's elements span."""
    cdef Elements* found = <Elements*>PyCapsule_GetPointer(capsule, "dltensor")
    cdef int64_t reach, dense = 1, low = 0, high = 1, size = found.bits * found.lanes // 8
    cdef int axis
    for axis in range(found.ndim - 1, -1, -1):
        reach = (found.shape[axis] - 1) * (dense if found.strides == NULL else found.strides[axis])
        low, high, dense = low + min(reach, 0), high + max(reach, 0), dense * found.shape[axis]
    start = <size_t>found.data + found.byte_offset
    return range(<object>start + low * size, <object>start + high * size)

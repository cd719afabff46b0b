# tdispatch.h for Cython. That header describes all of this.

from libc.stdint cimport int32_t, int64_t

cdef extern from "tdispatch.h" nogil:
    enum: TD_ABI_VERSION
    const char* TD_CAPSULE_NAME

    enum:
        TD_BOOL, TD_INT8, TD_INT16, TD_INT32, TD_INT64, TD_UINT8, TD_UINT16, TD_UINT32, TD_UINT64
        TD_FLOAT16, TD_FLOAT32, TD_FLOAT64, TD_COMPLEX64, TD_COMPLEX128

    enum:
        TD_RAISED, TD_OK, TD_VALUE_ERROR, TD_TYPE_ERROR, TD_INDEX_ERROR

    ctypedef struct TDLayout:
        const int64_t* shape
        const int64_t* strides
        int32_t ndim
        int32_t dtype

    ctypedef struct TDCall:
        int32_t abi_version
        int32_t count
        const TDLayout* layouts
        void* (*allocate)(TDCall*, int32_t, int32_t, int32_t, const int64_t*) noexcept nogil
        const char* error

cdef extern from "tdispatch.h":
    ctypedef int (*TDKernel)(void** data, const int64_t* sizes, TDCall* call) noexcept
    object TD_CAPSULE(TDKernel kernel)

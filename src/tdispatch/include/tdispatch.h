/* tdispatch's interface for kernels in C. It needs no other header of ours, nor Python's.

   A kernel has one signature, whatever its operator:

       int kernel(void **data, const int64_t *sizes, TDCall *call);

   `data[i]` points to the i-th argument of the schema, and `sizes[i]` counts its elements:

       Tensor      its first element            int, ScalarType   an int64_t
       int[]       int64_t items                float             a double
       float[]     double items                 bool              an int64_t, 0 or 1
       str         UTF-8, with a final 0        None              data[i] is NULL

   A kernel makes each Tensor result with `call->allocate`, unless that is an argument that it
   writes. It stores an int, float or bool result `r` through `data[call->count + r]`. No pointer
   is valid after it returns. */
#ifndef TDISPATCH_H
#define TDISPATCH_H

#include <stdint.h>

/* Changes whenever a kernel compiled against an older header would go wrong. */
#define TD_ABI_VERSION 1
#define TD_CAPSULE_NAME "tdispatch.kernel.v1"

/* With Python.h: a kernel as an object for tdispatch.library.native, marked with this version. */
#define TD_CAPSULE(kernel) PyCapsule_New((void *)(kernel), TD_CAPSULE_NAME, NULL)

typedef enum {
    TD_BOOL, TD_INT8, TD_INT16, TD_INT32, TD_INT64, TD_UINT8, TD_UINT16, TD_UINT32, TD_UINT64,
    TD_FLOAT16, TD_FLOAT32, TD_FLOAT64, TD_COMPLEX64, TD_COMPLEX128
} TDDtype;

/* What a kernel returns. Any other value is a RuntimeError. */
typedef enum {
    TD_RAISED = -1, /* a Python exception is set, as after `allocate` has failed */
    TD_OK = 0,
    TD_VALUE_ERROR = 1,
    TD_TYPE_ERROR = 2,
    TD_INDEX_ERROR = 3
} TDStatus;

typedef struct {
    const int64_t *shape;
    const int64_t *strides; /* in bytes */
    int32_t ndim;
    int32_t dtype;
} TDLayout;

typedef struct TDCall {
    int32_t abi_version;
    int32_t count;           /* of the arguments */
    const TDLayout *layouts; /* by argument; set for tensors only */
    /* Makes a result, in C order and unset, and returns its first element; or NULL. */
    void *(*allocate)(struct TDCall *call, int32_t result, int32_t dtype, int32_t ndim,
                      const int64_t *shape);
    const char *error; /* may be set to a message that outlives the call, such as a literal */
} TDCall;

typedef int (*TDKernel)(void **data, const int64_t *sizes, TDCall *call);

#endif

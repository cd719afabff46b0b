#include <stddef.h>
#include "tdispatch.h"

#define KERNEL(name) int name(void **data, const int64_t *sizes, TDCall *call)

KERNEL(scale) { /* (Tensor[float64] x, float by) -> Tensor */
    const TDLayout *layout = &call->layouts[0];
    double *x = data[0], *out = call->allocate(call, 0, TD_FLOAT64, layout->ndim, layout->shape);
    if (out == NULL) return TD_RAISED;
    for (int64_t i = 0; i < sizes[0]; i++) out[i] = x[i] * *(double *)data[1];
    return TD_OK;
}

KERNEL(add_up) { /* (Tensor[float64] x, Tensor[float64] out) */
    double *x = data[0], *out = data[1], total = 0;
    for (int64_t i = 0; i < sizes[0]; i++) out[i] = total += x[i];
    return TD_OK;
}

KERNEL(describe) { /* (Tensor? x, int[] ints, float[] floats, str, bool, ScalarType) -> 5 numbers */
    void **results = data + call->count;
    *(int64_t *)results[0] = data[0] ? call->layouts[0].strides[0] : -1;
    for (int64_t i = 0; i < sizes[1]; i++) *(int64_t *)results[1] += ((int64_t *)data[1])[i];
    for (int64_t i = 0; i < sizes[2]; i++) *(double *)results[2] += ((double *)data[2])[i];
    *(int64_t *)results[3] = sizes[3] * 1000 + ((char *)data[3])[0];
    *(int64_t *)results[4] = *(int64_t *)data[4] && *(int64_t *)data[5] == TD_FLOAT32;
    return TD_OK;
}

KERNEL(misbehave) { /* (int how) -> Tensor[float64] */
    int64_t how = *(int64_t *)data[0], size = how == 13 ? -1 : 1;
    if (how < 10) {
        call->error = how == 1 ? "no good" : NULL;
        return how;
    }
    if (how == 14) call->allocate(call, 0, TD_FLOAT64, 1, &size);
    int32_t dtype = how == 11 ? TD_INT8 : how == 12 ? 99 : TD_FLOAT64;
    return call->allocate(call, how == 10 ? 7 : 0, dtype, 1, &size) ? TD_OK : TD_RAISED;
}

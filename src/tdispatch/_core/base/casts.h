/* Casts from one contiguous buffer to another, where C's conversion is also NumPy's.

   Tables are in the order of the dtype codes. float16, dropping an imaginary part, and floats to
   narrow or unsigned integers are left to NumPy. */
#include <numpy/npy_common.h>
#include <stdint.h>

#include "capi.h"

typedef void (*td_cast)(void *, void *, npy_intp, void *, void *);

/* A compiler makes vector code of a loop at -O2 only if no elements can be left over. */
#define TD_CAST(NAME, FROM, TO, STATEMENT)                                                     \
    TD_BY_PROCESSOR static void NAME(void *restrict source, void *restrict target,             \
                                     npy_intp count, void *a, void *b) {                       \
        const FROM *x = source;                                                                \
        TO *y = target;                                                                        \
        const npy_intp lanes = 32 / (sizeof *x < sizeof *y ? sizeof *x : sizeof *y);           \
        npy_intp i = 0;                                                                        \
        for (; i < (count & -lanes); i++) { STATEMENT; }                                       \
        for (; i < count; i++) { STATEMENT; }                                                  \
    }
#define TD_TO_REAL(S, FROM, READ, T, TO) TD_CAST(td_##S##_##T, FROM, TO, y[i] = (TO)(READ))
#define TD_TO_WIDE(S, FROM, READ)                                                     \
    TD_CAST(td_##S##_b, FROM, uint8_t, y[i] = x[i] != 0)                              \
    TD_TO_REAL(S, FROM, READ, i4, int32_t) TD_TO_REAL(S, FROM, READ, i8, int64_t)     \
    TD_TO_REAL(S, FROM, READ, f4, float) TD_TO_REAL(S, FROM, READ, f8, double)        \
    TD_CAST(td_##S##_c8, FROM, float, y[2 * i] = (float)(READ); y[2 * i + 1] = 0)     \
    TD_CAST(td_##S##_c16, FROM, double, y[2 * i] = (double)(READ); y[2 * i + 1] = 0)
/* Signed and unsigned targets of one width get the same bits. */
#define TD_FROM_WHOLE(S, FROM, READ) \
    TD_TO_WIDE(S, FROM, READ)        \
    TD_TO_REAL(S, FROM, READ, i1, uint8_t) TD_TO_REAL(S, FROM, READ, i2, uint16_t)

TD_FROM_WHOLE(b, uint8_t, x[i] != 0)
TD_FROM_WHOLE(i1, int8_t, x[i])
TD_FROM_WHOLE(i2, int16_t, x[i])
TD_FROM_WHOLE(i4, int32_t, x[i])
TD_FROM_WHOLE(i8, int64_t, x[i])
TD_FROM_WHOLE(u1, uint8_t, x[i])
TD_FROM_WHOLE(u2, uint16_t, x[i])
TD_FROM_WHOLE(u4, uint32_t, x[i])
TD_FROM_WHOLE(u8, uint64_t, x[i])
TD_TO_WIDE(f4, float, x[i])
TD_TO_WIDE(f8, double, x[i])
TD_CAST(td_c8_c16, float, double, y[2 * i] = x[2 * i]; y[2 * i + 1] = x[2 * i + 1])
TD_CAST(td_c16_c8, double, float, y[2 * i] = (float)x[2 * i]; y[2 * i + 1] = (float)x[2 * i + 1])

#define TD_WIDTHS(S) td_##S##_i1, td_##S##_i2, td_##S##_i4, td_##S##_i8
#define TD_INEXACT(S) NULL, td_##S##_f4, td_##S##_f8, td_##S##_c8, td_##S##_c16
#define TD_WHOLE_ROW(S) {td_##S##_b, TD_WIDTHS(S), TD_WIDTHS(S), TD_INEXACT(S)}
#define TD_FLOAT_ROW(S) \
    {td_##S##_b, NULL, NULL, td_##S##_i4, td_##S##_i8, NULL, NULL, NULL, NULL, TD_INEXACT(S)}

static const td_cast td_casts[14][14] = {
    TD_WHOLE_ROW(b),
    TD_WHOLE_ROW(i1), TD_WHOLE_ROW(i2), TD_WHOLE_ROW(i4), TD_WHOLE_ROW(i8),
    TD_WHOLE_ROW(u1), TD_WHOLE_ROW(u2), TD_WHOLE_ROW(u4), TD_WHOLE_ROW(u8),
    {NULL}, TD_FLOAT_ROW(f4), TD_FLOAT_ROW(f8),
    {[13] = td_c8_c16}, {[12] = td_c16_c8},
};

/* Sums of a matrix with few columns, in NumPy's order, but without a call for each row. */
#ifndef TDISPATCH_SHORT_SUMS_H
#define TDISPATCH_SHORT_SUMS_H

#include "../base/work.h"

enum { TD_FROM_THE_LEFT = 8 }; /* NumPy adds fewer terms one after another */

/* `nest` is a row's axis, then a column's. The first operand holds the totals. */
static inline int td_are_short_sums(const td_Work *work, const td_Axis *nest) {
    return work->splits == TD_PAIRWISE && nest[0].count < TD_FROM_THE_LEFT &&
           !nest[0].strides[0] != !nest[1].strides[0];
}

/* Inlined with a constant number of columns, it keeps the totals in registers. */
#define TD_SHORT_SUMS_OF(NAME, TYPE)                                                            \
    static inline __attribute__((always_inline)) void NAME##_by(                                \
        char *total, const char *x, const td_Axis *nest, const int columns) {                   \
        const Py_ssize_t right = nest[0].strides[1], down = nest[1].strides[1];                 \
        const Py_ssize_t across = nest[0].strides[0], along = nest[1].strides[0];               \
        TYPE sums[TD_FROM_THE_LEFT];                                                            \
        if (!across) {                                                                          \
            for (Py_ssize_t rows = nest[1].count; rows; rows--, x += down, total += along) {    \
                TYPE sum = *(const TYPE *)x;                                                    \
                _Pragma("GCC unroll 4") for (int i = 1; i < columns; i++) {                     \
                    sum += *(const TYPE *)(x + i * right);                                      \
                }                                                                               \
                *(TYPE *)total += sum;                                                          \
            }                                                                                   \
            return;                                                                             \
        }                                                                                       \
        for (int i = 0; i < columns; i++) sums[i] = *(TYPE *)(total + i * across);              \
        for (Py_ssize_t rows = nest[1].count; rows; rows--, x += down) {                        \
            _Pragma("GCC unroll 4") for (int i = 0; i < columns; i++) {                         \
                sums[i] += *(const TYPE *)(x + i * right);                                      \
            }                                                                                   \
        }                                                                                       \
        for (int i = 0; i < columns; i++) *(TYPE *)(total + i * across) = sums[i];              \
    }                                                                                           \
    static void NAME(char *total, const char *x, const td_Axis *nest) {                         \
        switch (nest[0].count) {                                                                \
        case 2: NAME##_by(total, x, nest, 2); break;                                            \
        case 3: NAME##_by(total, x, nest, 3); break;                                            \
        case 4: NAME##_by(total, x, nest, 4); break;                                            \
        default: NAME##_by(total, x, nest, (int)nest[0].count);                                 \
        }                                                                                       \
    }

TD_SHORT_SUMS_OF(td_sum_doubles, double)
TD_SHORT_SUMS_OF(td_sum_floats, float)

#endif

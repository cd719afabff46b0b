/* Inner loops that follow an array of indices.
 *
 * `sizes` are the line's, then the indexed axis's size and its stride. Operands start with the
 * index, and the byte offset that the axes before it have come to. Each index is checked as it is
 * read, so none leads outside, whatever another thread does to it meanwhile.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "../base/capi.h"
#include "../base/work.h"

#define TD_ALWAYS_INLINE static inline __attribute__((always_inline))
#define TD_OPERAND(TYPE, operand) (*(TYPE *)(at[operand] + i * by[operand]))
#define TD_INDEX_LOOP(NAME) \
    static void NAME(char **data, Py_ssize_t *sizes, Py_ssize_t *steps, void *how)
/* In variables of their own, or the compiler reads them again after each write. */
#define TD_UNPACK(COUNT)                                                      \
    char *at[COUNT];                                                          \
    Py_ssize_t by[COUNT];                                                     \
    const Py_ssize_t count = sizes[0], size = sizes[1], stride = sizes[2];    \
    for (int i = 0; i < COUNT; i++) at[i] = data[i], by[i] = steps[i];        \
    (void)stride

/* In a target of more bytes than the cache holds, a scatter asks for a row so many ahead. */
enum { TD_NEAR = 1 << 20, TD_AHEAD = 32 };
enum { TD_ADD_FLOATS = -4, TD_ADD_DOUBLES = -8 }; /* where `how` is else the size of an element */

/* From 0 on. One that is out of bounds counts as 0, and sets `is_bad`. */
TD_ALWAYS_INLINE Py_ssize_t td_position(int64_t index, Py_ssize_t size, int *is_bad) {
    if (__builtin_expect((uint64_t)index < (uint64_t)size, 1)) return index;
    if (index < 0 && index >= -size) return index + size;
    *is_bad = 1;
    return 0;
}

/* Of so many indices that lie side by side. One of the two is negative for a bad one. */
TD_BY_PROCESSOR static int td_are_bad(const int64_t *indices, Py_ssize_t count, uint64_t size) {
    uint64_t signs = 0;
    for (Py_ssize_t i = 0; i < (count & -8); i++) {
        signs |= (size + indices[i]) | (size - 1 - indices[i]);
    }
    return signs >> 63;
}

/* (index). Like the next two, it raises the flag "invalid" for a bad index. */
TD_INDEX_LOOP(td_check_indices) {
    TD_UNPACK(1);
    const Py_ssize_t done = by[0] == sizeof(int64_t) && size < INT64_MAX / 2 ? count & -8 : 0;
    int is_bad = td_are_bad((const int64_t *)at[0], done, size);
    for (Py_ssize_t i = done; i < count; i++) td_position(TD_OPERAND(int64_t, 0), size, &is_bad);
    if (is_bad) td_fp_raise_invalid();
}

/* (index, offset, the offset after this axis) */
TD_INDEX_LOOP(td_add_offsets) {
    TD_UNPACK(3);
    int is_bad = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        const Py_ssize_t position = td_position(TD_OPERAND(int64_t, 0), size, &is_bad);
        TD_OPERAND(int64_t, 2) = TD_OPERAND(int64_t, 1) + position * stride;
    }
    if (is_bad) td_fp_raise_invalid();
}

TD_ALWAYS_INLINE void td_gather_by(char **data, Py_ssize_t *sizes, Py_ssize_t *steps,
                                   size_t bytes) {
    TD_UNPACK(4);
    int is_bad = 0;
    if (!by[0] && !by[1]) { /* along a row */
        at[2] += *(int64_t *)at[1] + td_position(*(int64_t *)at[0], size, &is_bad) * stride;
        if (by[2] == (Py_ssize_t)bytes && by[3] == by[2]) {
            memcpy(at[3], at[2], count * bytes);
        } else {
            for (Py_ssize_t i = 0; i < count; i++) {
                memcpy(at[3] + i * by[3], at[2] + i * by[2], bytes);
            }
        }
    } else if (!by[1] && !by[2]) {
        const char *x = at[2] + *(int64_t *)at[1];
        for (Py_ssize_t i = 0; i < count; i++) {
            const Py_ssize_t position = td_position(TD_OPERAND(int64_t, 0), size, &is_bad);
            memcpy(at[3] + i * by[3], x + position * stride, bytes);
        }
    } else {
        for (Py_ssize_t i = 0; i < count; i++) {
            const Py_ssize_t position = td_position(TD_OPERAND(int64_t, 0), size, &is_bad);
            const char *x = at[2] + i * by[2] + TD_OPERAND(int64_t, 1);
            memcpy(at[3] + i * by[3], x + position * stride, bytes);
        }
    }
    if (is_bad) td_fp_raise_invalid();
}

/* (index, offset, x, result). With a constant size, each copy compiles to one move. */
TD_INDEX_LOOP(td_gather) {
    switch ((intptr_t)how) {
    case 8: td_gather_by(data, sizes, steps, 8); break;
    case 4: td_gather_by(data, sizes, steps, 4); break;
    case 2: td_gather_by(data, sizes, steps, 2); break;
    case 1: td_gather_by(data, sizes, steps, 1); break;
    default: td_gather_by(data, sizes, steps, 16);
    }
}

/* Where rows are short and solid, such as points in space, each is one item. */
static int td_gather_rows(char **data, const Py_ssize_t *sizes, const td_Axis *nest, void *how) {
    const Py_ssize_t *along = nest[0].strides, item = (intptr_t)how;
    Py_ssize_t counts[3] = {nest[1].count, sizes[1], sizes[2]};
    Py_ssize_t *steps = (Py_ssize_t *)nest[1].strides;
    if (along[0] || along[1] || along[2] != item || along[3] != item) return 0;
    switch (nest[0].count * item) {
    case 8: td_gather_by(data, counts, steps, 8); return 1;
    case 12: td_gather_by(data, counts, steps, 12); return 1;
    case 16: td_gather_by(data, counts, steps, 16); return 1;
    case 24: td_gather_by(data, counts, steps, 24); return 1;
    case 32: td_gather_by(data, counts, steps, 32); return 1;
    default: return 0;
    }
}

TD_ALWAYS_INLINE void td_scatter_by(char **data, Py_ssize_t *sizes, Py_ssize_t *steps, intptr_t how,
                                    const Py_ssize_t columns) {
    TD_UNPACK(4);
    const Py_ssize_t to = steps[4], from = steps[5];
    const int is_solid = how > 0 && columns > 4 && to == how && from == how;
    const Py_ssize_t fetched = size * llabs(stride) > TD_NEAR ? count - TD_AHEAD : 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        int is_bad = 0;
        char *x = at[2] + TD_OPERAND(int64_t, 1) +
                  td_position(TD_OPERAND(int64_t, 0), size, &is_bad) * stride;
        const char *value = at[3] + i * by[3];
        if (i < fetched) { /* asking for any address is harmless */
            const uintptr_t index = *(int64_t *)(at[0] + (i + TD_AHEAD) * by[0]);
            const uintptr_t offset = *(int64_t *)(at[1] + (i + TD_AHEAD) * by[1]);
            __builtin_prefetch((const void *)((uintptr_t)at[2] + offset + index * stride), 1);
        }
        if (is_bad) continue;
        if (is_solid) {
            memcpy(x, value, columns * llabs(how));
            continue;
        }
        for (Py_ssize_t column = 0; column < columns; column++, x += to, value += from) {
            if (how == TD_ADD_DOUBLES) {
                *(double *)x += *(const double *)value;
            } else if (how == TD_ADD_FLOATS) {
                *(float *)x += *(const float *)value;
            } else {
                memcpy(x, value, llabs(how));
            }
        }
    }
}

/* Adds short rows that lie side by side. While the index stays, as in a sorted list of pairs, the
 * sums stay in registers, and do not wait for the last ones to reach memory and come back. */
#define TD_ADD_ROWS(T, COLUMNS)                                                                \
    static void td_add_rows_##T##_##COLUMNS(char **data, Py_ssize_t *sizes, Py_ssize_t *steps) { \
        TD_UNPACK(4);                                                                          \
        T nowhere[COLUMNS], sums[COLUMNS] = {0}, *held = nowhere;                              \
        for (Py_ssize_t i = 0; i < count; i++) {                                               \
            int is_bad = 0;                                                                    \
            T *x = (T *)(at[2] + TD_OPERAND(int64_t, 1) +                                      \
                         td_position(TD_OPERAND(int64_t, 0), size, &is_bad) * stride);         \
            if (is_bad) continue;                                                              \
            if (x != held) {                                                                   \
                TD_EACH(COLUMNS) held[k] = sums[k];                                            \
                held = x;                                                                      \
                TD_EACH(COLUMNS) sums[k] = x[k];                                               \
            }                                                                                  \
            TD_EACH(COLUMNS) sums[k] += (&TD_OPERAND(T, 3))[k];                                \
        }                                                                                      \
        TD_EACH(COLUMNS) held[k] = sums[k];                                                    \
    }
#define TD_EACH(COLUMNS) _Pragma("GCC unroll 3") for (int k = 0; k < COLUMNS; k++)

TD_ADD_ROWS(float, 2)
TD_ADD_ROWS(float, 3)
TD_ADD_ROWS(double, 2)
TD_ADD_ROWS(double, 3)

static void (*const td_add_rows[2][2])(char **, Py_ssize_t *, Py_ssize_t *) = {
    {td_add_rows_float_2, td_add_rows_float_3},
    {td_add_rows_double_2, td_add_rows_double_3},
};

#define TD_SCATTER_CASE(HOW)                                      \
    case HOW:                                                     \
        if (sizes[3] == 1) {                                      \
            td_scatter_by(data, sizes, steps, HOW, 1);            \
        } else {                                                  \
            td_scatter_by(data, sizes, steps, HOW, sizes[3]);     \
        }                                                         \
        break

/* (index, offset, x, values), row by row in order. It passes over a bad index. Then come a row's
 * size in `sizes`, and its steps in x and in the values. */
TD_INDEX_LOOP(td_scatter) {
    const Py_ssize_t item = -(intptr_t)how, columns = sizes[3];
    if (item > 0 && (columns == 2 || columns == 3) && steps[4] == item && steps[5] == item &&
        sizes[1] * llabs(sizes[2]) <= TD_NEAR) {
        td_add_rows[item == 8][columns - 2](data, sizes, steps);
        return;
    }
    switch ((intptr_t)how) {
        TD_SCATTER_CASE(TD_ADD_DOUBLES);
        TD_SCATTER_CASE(TD_ADD_FLOATS);
        TD_SCATTER_CASE(1);
        TD_SCATTER_CASE(2);
        TD_SCATTER_CASE(4);
        TD_SCATTER_CASE(8);
        TD_SCATTER_CASE(16);
    }
}

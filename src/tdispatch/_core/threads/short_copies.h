/* Copies of short rows, for which a call of `memmove` takes longer than the bytes do. */
#ifndef TDISPATCH_SHORT_COPIES_H
#define TDISPATCH_SHORT_COPIES_H

#include <string.h>

#include "../base/work.h"

enum { TD_SHORT_COPY = 256 }; /* bytes */

typedef uint64_t td_Words __attribute__((vector_size(16)));

/* `nest` is a row's axis, then a column's. A source's row may also be one element, repeated. */
static inline int td_are_short_copies(const td_Work *work, const td_Axis *nest) {
    const Py_ssize_t size = work->high[0], bytes = nest[0].count * size;
    return work->kind == TD_COPY_WORK && bytes >= 8 && bytes <= TD_SHORT_COPY &&
           nest[0].strides[1] == size && (nest[0].strides[0] == size || !nest[0].strides[0]);
}

/* As many of this element as fit. */
static inline td_Words td_repeat(const char *element, Py_ssize_t size) {
    td_Words words;
    uint64_t word;
    uint32_t four;
    uint16_t two;
    switch (size) {
    case 16: memcpy(&words, element, 16); return words;
    case 8: memcpy(&word, element, 8); break;
    case 4: memcpy(&four, element, 4), word = four * 0x0000000100000001u; break;
    case 2: memcpy(&two, element, 2), word = two * 0x0001000100010001u; break;
    default: word = (uint8_t)*element * 0x0101010101010101u;
    }
    return (td_Words){word, word};
}

/* By moves of a constant `width`, of which a row's last may overlap the one before. */
static inline __attribute__((always_inline)) void td_copy_rows_by(
    const char *source, char *target, const td_Axis *nest, Py_ssize_t size, const int width) {
    const Py_ssize_t last = nest[0].count * size - width;
    const Py_ssize_t from = nest[1].strides[0], to = nest[1].strides[1];
    const int repeats = !nest[0].strides[0];
    Py_ssize_t rows = nest[1].count;
    for (; rows && repeats; rows--, source += from, target += to) {
        const td_Words words = td_repeat(source, size);
        if (last > 0) memcpy(target, &words, width);
        for (Py_ssize_t at = width; at < last; at += width) memcpy(target + at, &words, width);
        memcpy(target + last, &words, width);
    }
    for (; rows; rows--, source += from, target += to) {
        for (Py_ssize_t at = 0; at < last; at += width) memcpy(target + at, source + at, width);
        memcpy(target + last, source + last, width);
    }
}

/* With the commonest sizes as constants, `td_repeat` is one instruction. */
static void td_copy_rows(const char *source, char *target, const td_Axis *nest, Py_ssize_t size) {
    if (nest[0].count * size < 16) {
        td_copy_rows_by(source, target, nest, size, 8);
    } else if (size == 8) {
        td_copy_rows_by(source, target, nest, 8, 16);
    } else if (size == 4) {
        td_copy_rows_by(source, target, nest, 4, 16);
    } else {
        td_copy_rows_by(source, target, nest, size, 16);
    }
}

#endif

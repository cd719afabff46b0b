/* The inner loop of `where`, on (condition, first, second, out). Its data is an element's size.
 *
 * It never branches on a condition, which would often be mispredicted. `out` overlaps no input. */
#include <string.h>

#include "../base/capi.h"

enum { TD_CHOICES = 32 }; /* at a time: a compiler makes vector code at -O2 only of a fixed count */

/* A source MOVES along the line, or else is one element. A complex64 is aligned to 4 bytes only. */
#define TD_CHOOSE_LINE(T, A_MOVES, B_MOVES)                                            \
    for (; i + TD_CHOICES <= count; i += TD_CHOICES) {                                 \
        for (int k = 0; k < TD_CHOICES; k++) {                                         \
            T x, y;                                                                    \
            memcpy(&x, a + (A_MOVES) * (i + k) * sizeof x, sizeof x);                  \
            memcpy(&y, b + (B_MOVES) * (i + k) * sizeof y, sizeof y);                  \
            x = y ^ ((x ^ y) & -(T)(condition[i + k] != 0));                           \
            memcpy(out + (i + k) * sizeof x, &x, sizeof x);                            \
        }                                                                              \
    }

/* Returns how many elements it has done. */
#define TD_CHOOSE_LINES(T)                                                             \
    TD_BY_PROCESSOR static Py_ssize_t td_choose_##T(                                   \
        const char *restrict condition, const char *restrict a, const char *restrict b, \
        char *restrict out, Py_ssize_t count, Py_ssize_t a_step, Py_ssize_t b_step) {  \
        Py_ssize_t i = 0;                                                              \
        if (a_step == sizeof(T) && b_step == sizeof(T)) TD_CHOOSE_LINE(T, 1, 1)        \
        if (a_step == sizeof(T) && !b_step) TD_CHOOSE_LINE(T, 1, 0)                    \
        if (!a_step && b_step == sizeof(T)) TD_CHOOSE_LINE(T, 0, 1)                    \
        if (!a_step && !b_step) TD_CHOOSE_LINE(T, 0, 0)                                \
        return i;                                                                      \
    }

TD_CHOOSE_LINES(uint32_t)
TD_CHOOSE_LINES(uint64_t)

/* With a constant size, each copy compiles to one move. */
static inline __attribute__((always_inline)) void td_choose_items(
    char **data, Py_ssize_t count, const Py_ssize_t *steps, const Py_ssize_t size) {
    const char *condition = data[0], *a = data[1], *b = data[2];
    char *out = data[3];
    const Py_ssize_t by[4] = {steps[0], steps[1], steps[2], steps[3]};
    Py_ssize_t i = 0;
    if ((size == 4 || size == 8) && count >= TD_CHOICES && by[0] == 1 && by[3] == size) {
        i = size == 4 ? td_choose_uint32_t(condition, a, b, out, count, by[1], by[2])
                      : td_choose_uint64_t(condition, a, b, out, count, by[1], by[2]);
    }
    for (; i < count; i++) {
        const char *sources[2] = {a + i * by[1], b + i * by[2]};
        memcpy(out + i * by[3], sources[condition[i * by[0]] == 0], size);
    }
}

static void td_choose(char **data, Py_ssize_t *count, Py_ssize_t *steps, void *size) {
    switch ((intptr_t)size) {
    case 8: td_choose_items(data, *count, steps, 8); break;
    case 4: td_choose_items(data, *count, steps, 4); break;
    case 2: td_choose_items(data, *count, steps, 2); break;
    case 1: td_choose_items(data, *count, steps, 1); break;
    default: td_choose_items(data, *count, steps, 16);
    }
}

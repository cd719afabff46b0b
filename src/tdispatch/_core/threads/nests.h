/* Running a nest of loops on one thread, in the order that it has. */
#ifndef TDISPATCH_NESTS_H
#define TDISPATCH_NESTS_H

#include <string.h>

#include "../base/work.h"

/* Move the pointers on to the next line. Returns 0 after the last. */
static inline int td_advance(const td_Axis *axes, int count, Py_ssize_t *index, char **at,
                             int operands) {
    for (int axis = 0; axis < count; axis++) {
        const td_Axis *outer = &axes[axis];
        if (++index[axis] < outer->count) {
            for (int i = 0; i < operands; i++) at[i] += outer->strides[i];
            return 1;
        }
        index[axis] = 0;
        for (int i = 0; i < operands; i++) at[i] -= (outer->count - 1) * outer->strides[i];
    }
    return 0;
}

/* The commonest case of what follows, with all that changes in registers. */
static inline void td_run_binary_lines(const td_Work *work, Py_ssize_t length,
                                       const Py_ssize_t *steps, const td_Axis *rows, char **at) {
    char *first = at[0], *second = at[1], *third = at[2];
    for (Py_ssize_t left = rows->count; left > 0; left--) {
        char *line[3] = {first, second, third};
        Py_ssize_t size = length;
        work->function(line, &size, (Py_ssize_t *)steps, work->data);
        first += rows->strides[0], second += rows->strides[1], third += rows->strides[2];
    }
}

/* A work's loop on lines of this length and these steps, at each place along so many axes.
 *
 * A loop may change the pointers and the sizes that it is given, so it gets copies. They are not
 * copied from what was just stored: that load would wait for all that the last line wrote. */
static inline void td_run_lines(const td_Work *work, Py_ssize_t length, const Py_ssize_t *steps,
                                const td_Axis *axes, int count, char **at) {
    static const td_Axis once = {1};
    const td_Axis *rows = count ? axes : &once;
    Py_ssize_t index[64], sizes[5];
    for (int axis = 1; axis < count; axis++) index[axis - 1] = 0;
    do {
        if (work->kind == TD_UFUNC && work->operands == 3) {
            td_run_binary_lines(work, length, steps, rows, at);
            continue;
        }
        for (Py_ssize_t row = 0; row < rows->count; row++) {
            char *line[TD_MOST_OPERANDS];
            for (int i = 0; i < work->operands; i++) line[i] = at[i] + row * rows->strides[i];
            memcpy(sizes, work->sizes, sizeof sizes);
            sizes[0] = length;
            work->function(line, sizes, (Py_ssize_t *)steps, work->data);
        }
    } while (td_advance(axes + 1, count - 1, index, at, work->operands));
}

static inline void td_run_nest(const td_Work *work, char **at) {
    td_run_lines(work, work->sizes[0], work->steps, work->axes, work->outer, at);
}

#endif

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

/* A loop may change the pointers and the sizes that it is given, so it gets copies. */
static inline void td_run_nest(const td_Work *work, char **at) {
    Py_ssize_t index[64], sizes[5];
    char *line[TD_MOST_OPERANDS];
    for (int axis = 0; axis < work->outer; axis++) index[axis] = 0;
    do {
        memcpy(line, at, sizeof line);
        memcpy(sizes, work->sizes, sizeof sizes);
        work->function(line, sizes, (Py_ssize_t *)work->steps, work->data);
    } while (work->outer && td_advance(work->axes, work->outer, index, at, work->operands));
}

#endif

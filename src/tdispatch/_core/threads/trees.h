/* Reducing a long line in halves, which are cut where NumPy's pairwise sum cuts them. */
#ifndef TDISPATCH_TREES_H
#define TDISPATCH_TREES_H

#include <math.h>

#include "blocks.h"

enum { TD_LEAST_NODE = 4096 }; /* elements of a subtree that a thread is given */

typedef union {
    float floats[4];
    double doubles[2];
} td_Total;

static inline const td_Link *td_last_link(const td_Sweep *sweep) {
    return &sweep->links[sweep->count - 1];
}

static inline Py_ssize_t td_first_half(const td_Work *work, Py_ssize_t count) {
    if (work->splits == TD_PAIRWISE) return count / 2 - count / 2 % 8;
    if (work->splits == TD_PAIRWISE_COMPLEX) return (count - count % 8) / 2;
    return count / 2 - count / 2 % 128; /* each element keeps its lane in NumPy's vectors */
}

/* total = total + the sum of the terms, or whatever the reduction is. */
static inline void td_fold(const td_Work *work, void *total, const void *terms, Py_ssize_t count,
                           Py_ssize_t step) {
    char *line[3] = {total, (char *)terms, total};
    Py_ssize_t steps[3] = {0, step, 0};
    work->function(line, &count, steps, work->data);
}

/* What a subtree starts from without changing the result, given the line's `total` so far. */
static inline td_Total td_neutral(const td_Work *work, const char *total) {
    td_Total start = {{0}};
    if (work->splits == TD_PAIRWISE || work->splits == TD_PAIRWISE_COMPLEX) {
        const int is_single = work->high[0] == (work->splits == TD_PAIRWISE ? 4 : 8);
        start = is_single ? (td_Total){.floats = {-0.f, -0.f}} : (td_Total){.doubles = {-0., -0.}};
    } else if (work->splits != TD_WRAPPING) {
        memcpy(&start, total, work->high[0]);
    }
    return start;
}

/* All links on so many elements of one reduced line. The last link's terms are evenly spaced. */
static td_Total td_reduce_tree(const td_Box *box, Py_ssize_t first, Py_ssize_t count) {
    const int last = box->sweep->count - 1;
    const td_Link *link = td_last_link(box->sweep);
    td_Total total;
    if (count > box->block) {
        const Py_ssize_t half = td_first_half(link->work, count);
        total = td_reduce_tree(box, first, half);
        const td_Total second = td_reduce_tree(box, first + half, count - half);
        td_fold(link->work, &total, &second, 1, sizeof second);
    } else {
        Py_ssize_t index[TD_SWEEP_AXES];
        td_locate(box, first, index);
        if (last) td_run_elements(box, last, first, first + count);
        total = td_neutral(link->work, td_address(box, last, 0, index, 0));
        td_fold(link->work, &total, td_address(box, last, 1, index, 0), count,
                link->places[1] == TD_IN_MEMORY ? link->strides[0][1] : link->work->high[1]);
    }
    td_gather_errors(box, last);
    return total;
}

static inline double td_value_of(const td_Work *work, const td_Total *total) {
    return work->high[0] == 8 ? total->doubles[0] : total->floats[0];
}

/* Between 0 and -0, or two NaNs, NumPy's loop chooses by lanes. Its choice is some subtree's, so
 * it is known only if those that tie agree. */
static int td_is_undecided(const td_Work *work, const td_Total *totals, Py_ssize_t count) {
    td_Total all = totals[0];
    td_fold(work, &all, totals, count, sizeof all);
    const double extreme = td_value_of(work, &all);
    for (Py_ssize_t i = 0; i < count; i++) {
        const double value = td_value_of(work, &totals[i]);
        if ((value == extreme || isnan(value)) && memcmp(&totals[i], &all, work->high[0])) return 1;
    }
    return 0;
}

#endif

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

static inline int td_reduces(const td_Work *work) { return work->splits >= TD_IN_ORDER; }

/* The link that says how a sweep may be cut: its last reduction, or any if it has none. */
static inline const td_Link *td_leader(const td_Sweep *sweep) {
    const td_Link *link = &sweep->links[sweep->count - 1];
    while (link > sweep->links && !td_reduces(link->work)) link--;
    return link;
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

/* A reduction's terms are evenly spaced, and it takes them before a later link can change them. */
static void td_reduce_leaf(const td_Box *box, Py_ssize_t first, Py_ssize_t count, td_Total *total) {
    const td_Sweep *sweep = box->sweep;
    Py_ssize_t index[TD_SWEEP_AXES];
    int done = 0;
    td_locate(box, first, index);
    for (int number = 0; number < sweep->count; number++) {
        const td_Link *link = &sweep->links[number];
        if (!td_reduces(link->work)) continue;
        if (done < number) td_run_elements(box, done, number, first, first + count);
        *total = td_neutral(link->work, td_address(box, number, 0, index, 0));
        td_fold(link->work, total++, td_address(box, number, 1, index, 0), count,
                link->places[1] == TD_IN_MEMORY ? link->strides[0][1] : link->work->high[1]);
        td_gather_errors(box, number);
        done = number + 1;
    }
    if (done < sweep->count) td_run_elements(box, done, sweep->count, first, first + count);
}

/* Adds `others` to each reduction's own in `totals`, or without those to its result at `index`. */
static void td_fold_each(const td_Box *box, td_Total *totals, const Py_ssize_t *index,
                         const td_Total *others) {
    for (int number = 0; number < box->sweep->count; number++) {
        const td_Work *work = box->sweep->links[number].work;
        if (!td_reduces(work)) continue;
        void *total = totals ? (char *)totals++ : td_address(box, number, 0, index, 0);
        td_fold(work, total, others++, 1, sizeof *others);
        td_gather_errors(box, number);
    }
}

/* All links on so many elements of one reduced line. It gives a total for each reduction. */
static void td_reduce_tree(const td_Box *box, Py_ssize_t first, Py_ssize_t count,
                           td_Total *totals) {
    if (count <= box->block) {
        td_reduce_leaf(box, first, count, totals);
        return;
    }
    const Py_ssize_t half = td_first_half(td_leader(box->sweep)->work, count);
    td_Total second[TD_MOST_TOTALS];
    td_reduce_tree(box, first, half, totals);
    td_reduce_tree(box, first + half, count - half, second);
    td_fold_each(box, totals, NULL, second);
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

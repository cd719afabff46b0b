/* Cutting a sweep into parts for threads. No value depends on how many there are.
 *
 * A part is a stretch of one axis along which nothing is reduced. If everything is reduced, it is
 * a subtree of the one line.
 */
#ifndef TDISPATCH_PARTS_H
#define TDISPATCH_PARTS_H

#include <stdlib.h>

#include "trees.h"

enum {
    TD_BLOCK = 1024,       /* elements, or more if narrow. A few blocks fit the first cache */
    TD_TILE = 4096,        /* of one loop that is turned from short lines to long ones */
    TD_CACHED = 1 << 19,   /* so few elements are near enough without being fetched ahead */
    TD_MOST_SUBTREES = 512,
    TD_BY_SUBTREES = -1
};

typedef struct {
    td_Box whole;
    int axis;
    Py_ssize_t parts, grain;
    Py_ssize_t line; /* elements that follow one another into one total; 1 without a reduction */
    int reductions;
    td_Total totals[TD_MOST_SUBTREES]; /* for each part, those of all reductions */
} td_Job;

static inline Py_ssize_t td_size_of(const Py_ssize_t *dims, int axes) {
    Py_ssize_t size = 1;
    while (axes) size *= dims[--axes];
    return size;
}

static inline double td_window_size(const td_Sweep *sweep, const td_Link *link) {
    double size = 1;
    for (int axis = 0; axis < sweep->axes; axis++) size *= link->end[axis] - link->first[axis];
    return size;
}

static inline double td_cost_of(const td_Sweep *sweep) {
    double cost = 0;
    for (const td_Link *link = sweep->links; link < sweep->links + sweep->count; link++) {
        cost += link->work->weight * td_window_size(sweep, link);
    }
    return cost;
}

static Py_ssize_t td_block_of(const td_Sweep *sweep) {
    if (sweep->count == 1) {
        return sweep->axes > 1 && sweep->dims[0] < TD_SHORT_LINE ? TD_TILE : PY_SSIZE_T_MAX;
    }
    const Py_ssize_t best = TD_BLOCK * (sweep->width && sweep->width < 8 ? 8 / sweep->width : 1);
    return Py_MIN(best, (TD_SCRATCH / Py_MAX(sweep->width, 1) - TD_GAP) / 64 * 64);
}

/* The operands in memory whose elements lie side by side, but for those just beside another. */
static void td_choose_streams(td_Box *box) {
    const td_Sweep *sweep = box->sweep;
    for (int at = 0; at < sweep->count * TD_MOST_OPERANDS && box->streams < TD_MOST_STREAMS; at++) {
        const td_Link *link = &sweep->links[at / TD_MOST_OPERANDS];
        const int i = at % TD_MOST_OPERANDS;
        int is_new = i < link->work->operands && link->places[i] == TD_IN_MEMORY &&
                     link->strides[0][i] == link->work->high[i] &&
                     link->strides[sweep->axes - 1][i] &&
                     2 * td_window_size(sweep, link) >= td_size_of(sweep->dims, sweep->axes);
        for (int stream = 0; is_new && stream < box->streams; stream++) {
            is_new = llabs(box->pointers[at] - box->pointers[box->fetched[stream]]) > TD_CACHE_LINE;
        }
        if (is_new) box->fetched[box->streams++] = at;
    }
    if (box->streams == 1) box->streams = 0; /* the processor follows one by itself */
}

static void td_plan_subtrees(td_Job *job, Py_ssize_t wanted) {
    const td_Sweep *sweep = job->whole.sweep;
    const td_Link *leader = td_leader(sweep);
    int is_even = leader->work->splits != TD_IN_ORDER;
    for (int axis = 1; axis < sweep->axes && leader->places[1] == TD_IN_MEMORY; axis++) {
        const Py_ssize_t inner = leader->strides[axis - 1][1] * sweep->dims[axis - 1];
        is_even &= leader->strides[axis][1] == inner;
    }
    job->reductions = 0;
    for (int i = 0; i < sweep->count; i++) job->reductions += td_reduces(sweep->links[i].work);
    wanted = Py_MIN(Py_MIN(wanted, TD_MOST_SUBTREES / job->reductions), job->line / TD_LEAST_NODE);
    while (is_even && 2 * job->parts <= wanted) job->parts *= 2, job->axis = TD_BY_SUBTREES;
}

/* The outermost axis that gives each thread several parts, or else the longest. */
static void td_plan_stretches(td_Job *job, Py_ssize_t wanted, int threads) {
    const td_Sweep *sweep = job->whole.sweep;
    const td_Link *leader = td_leader(sweep);
    const td_Work *work = leader->work;
    const int is_one_line = sweep->axes == 1 && work->splits != TD_ITEMS;
    /* Along the line, parts are whole vectors, and as bands of a matrix they are slow if narrow. */
    const int has_long_items = work->splits == TD_ITEMS && leader->strides[0][1] >= work->high[1];
    Py_ssize_t most = 0;
    for (int axis = sweep->axes - 1; axis >= sweep->row_axes && most / 4 < threads; axis--) {
        Py_ssize_t parts = sweep->dims[axis];
        if (!axis && !has_long_items) {
            parts = Py_MAX(parts / (is_one_line ? 128 : 2048), Py_MIN(parts / 128, threads));
        }
        if (parts > most && (!td_reduces(work) || leader->strides[axis][0])) {
            most = parts, job->axis = axis;
        }
    }
    job->parts = Py_MAX(Py_MIN(most, wanted), 1);
    if (job->parts > threads) job->parts -= job->parts % threads;
    if (!job->axis && !has_long_items) job->grain = 64;
}

static void td_plan(td_Job *job, const td_Sweep *sweep, char *const *pointers, int *errors,
                    Py_ssize_t wanted, int threads) {
    const td_Link *leader = td_leader(sweep);
    job->whole = (td_Box){sweep, pointers, (atomic_int *)errors, .block = td_block_of(sweep)};
    memcpy(job->whole.dims, sweep->dims, sizeof sweep->dims);
    if (sweep->count > 1 && td_size_of(sweep->dims, sweep->axes) > TD_CACHED) {
        td_choose_streams(&job->whole);
        /* Few links that fetch much would each ask for more at once than the processor can. */
        if (job->whole.streams > 2 && 2 * job->whole.streams >= sweep->count) {
            job->whole.block = Py_MIN(job->whole.block, TD_BLOCK / 2);
        }
    }
    job->axis = 0, job->parts = job->grain = job->line = 1;
    int axis = 0;
    while (td_reduces(leader->work) && axis < sweep->axes && !leader->strides[axis][0]) {
        job->line *= sweep->dims[axis++];
    }
    if (wanted > 1 && axis == sweep->axes) {
        td_plan_subtrees(job, wanted);
    } else if (wanted > 1) {
        td_plan_stretches(job, wanted, threads);
    }
}

static inline Py_ssize_t td_border(const td_Job *job, Py_ssize_t part) {
    const Py_ssize_t length = job->whole.dims[job->axis], grains = length / job->grain;
    if (part == job->parts) return length;
    return (grains / job->parts * part + grains % job->parts * part / job->parts) * job->grain;
}

static void td_run_stretch(const td_Job *job, td_Box *box, Py_ssize_t first, Py_ssize_t end) {
    const td_Sweep *sweep = box->sweep;
    const td_Work *work = td_leader(sweep)->work;
    box->corner[job->axis] = td_border(job, first);
    box->dims[job->axis] = td_border(job, end) - box->corner[job->axis];
    const Py_ssize_t size = td_size_of(box->dims, sweep->axes);
    if (job->line <= box->block ||
        (work->splits != TD_PAIRWISE && work->splits != TD_PAIRWISE_COMPLEX)) {
        td_run_elements(box, 0, sweep->count, 0, size);
        return;
    }
    for (Py_ssize_t element = 0, index[TD_SWEEP_AXES]; element < size; element += job->line) {
        td_Total totals[TD_MOST_TOTALS];
        td_reduce_tree(box, element, job->line, totals);
        td_locate(box, element, index);
        td_fold_each(box, NULL, index, totals);
    }
}

/* The bits of a part's number are the way down to it. */
static void td_run_subtree(td_Job *job, const td_Box *box, Py_ssize_t part) {
    Py_ssize_t first = 0, count = job->line;
    for (Py_ssize_t bit = job->parts / 2; bit; bit /= 2) {
        const Py_ssize_t half = td_first_half(td_leader(box->sweep)->work, count);
        first += part & bit ? half : 0;
        count = part & bit ? count - half : half;
    }
    td_reduce_tree(box, first, count, job->totals + part * job->reductions);
}

static void td_run_job(void *job_, Py_ssize_t first, Py_ssize_t end) {
    td_Job *job = job_;
    td_Box box = job->whole;
    char scratch[box.sweep->width ? TD_SCRATCH + 64 : 1];
    box.scratch = (char *)(((uintptr_t)scratch + 63) & ~(uintptr_t)63);
    if (job->axis != TD_BY_SUBTREES) {
        td_run_stretch(job, &box, first, end);
        return;
    }
    for (Py_ssize_t part = first; part < end; part++) td_run_subtree(job, &box, part);
}

/* After all parts. Returns 0 if nothing was written, since one thread must do it all again. */
static int td_finish(td_Job *job) {
    const td_Sweep *sweep = job->whole.sweep;
    const td_Work *work = td_leader(sweep)->work;
    if (job->axis != TD_BY_SUBTREES) return 1;
    if (work->splits == TD_EXTREME && td_is_undecided(work, job->totals, job->parts)) {
        job->axis = 0, job->parts = 1;
        return 0;
    }
    td_fp_clear();
    for (Py_ssize_t apart = 1; apart < job->parts; apart *= 2) {
        for (Py_ssize_t i = 0; i < job->parts; i += 2 * apart) {
            td_Total *totals = job->totals + i * job->reductions;
            td_fold_each(&job->whole, totals, NULL, totals + apart * job->reductions);
        }
    }
    td_fold_each(&job->whole, NULL, (Py_ssize_t[TD_SWEEP_AXES]){0}, job->totals);
    return 1;
}

#endif

/* One thread's share of a sweep: all its loops on one block of elements, and then on the next.
 *
 * A sweep is one or more loops, its links, over the same axes. What one link hands to another need
 * not be in memory: it may have a place in the thread's scratch, which holds one block and stays in
 * the cache. A link may have a window of the elements, such as the first of each row. Any links may
 * sum rows, or else any may sum all the elements. Another reduction is the last link, and alone.
 */
#ifndef TDISPATCH_BLOCKS_H
#define TDISPATCH_BLOCKS_H

#include <stdatomic.h>

#include "../base/capi.h"
#include "nests.h"
#include "short_copies.h"
#include "short_sums.h"
#include "sweep.h"

enum {
    TD_SCRATCH = 1 << 16, /* bytes */
    TD_GAP = 64,          /* elements between places: NumPy takes another loop if operands touch */
    TD_MOST_STREAMS = 8,
    TD_CACHE_LINE = 64,
    TD_SHORT_LINE = 8     /* with fewer elements, a call costs more than a stride does */
};

/* Some of a sweep's elements: all along each axis but one. */
typedef struct {
    const td_Sweep *sweep;
    char *const *pointers; /* TD_MOST_OPERANDS for each link, to the sweep's first element */
    atomic_int *errors;    /* for each link */
    Py_ssize_t corner[TD_SWEEP_AXES], dims[TD_SWEEP_AXES];
    Py_ssize_t block; /* elements */
    char *scratch;
    int streams; /* the operands that are fetched ahead, by their numbers in `pointers` */
    unsigned char fetched[TD_MOST_STREAMS];
} td_Box;

/* The index in the box of its element of this number. */
static inline void td_locate(const td_Box *box, Py_ssize_t element, Py_ssize_t *index) {
    const int last = box->sweep->axes - 1;
    for (int axis = 0; axis < last; element /= box->dims[axis++]) {
        index[axis] = element % box->dims[axis];
    }
    index[last] = element;
}

/* `kept` elements are in the scratch already. */
static inline char *td_address(const td_Box *box, int number, int operand, const Py_ssize_t *index,
                               Py_ssize_t kept) {
    const td_Link *link = &box->sweep->links[number];
    if (link->places[operand] != TD_IN_MEMORY) {
        return box->scratch + link->places[operand] * (box->block + TD_GAP) +
               kept * link->work->high[operand];
    }
    char *at = box->pointers[number * TD_MOST_OPERANDS + operand];
    for (int axis = 0; axis < box->sweep->axes; axis++) {
        at += (box->corner[axis] + index[axis]) * link->strides[axis][operand];
    }
    return at;
}

static inline void td_gather_errors(const td_Box *box, int number) {
    const int errors = td_fp_errors();
    if (errors) box->errors[number] |= errors;
}

/* Elements of a box that are whole along their inner axes, and so are one nest. */
typedef struct {
    Py_ssize_t index[TD_SWEEP_AXES], dims[TD_SWEEP_AXES];
} td_Piece;

/* A link's axes within its window of a piece, joined where its operands allow. Moves `at` there
 * from the piece's corner, and returns how many they are, or 0 if the window is elsewhere. */
static inline int td_nest_of(const td_Box *box, const td_Link *link, const td_Piece *piece,
                             char **at, td_Axis *nest) {
    const int operands = link->work->operands;
    Py_ssize_t kept[TD_MOST_OPERANDS]; /* bytes of scratch that the inner axes take */
    int count = 0;
    memcpy(kept, link->work->high, sizeof kept);
    for (int axis = 0; axis < box->sweep->axes; axis++) {
        const Py_ssize_t corner = box->corner[axis] + piece->index[axis];
        const Py_ssize_t first = Py_MAX(link->first[axis] - corner, 0);
        const Py_ssize_t length = Py_MIN(link->end[axis] - corner, piece->dims[axis]) - first;
        int joins = count > 0;
        if (length <= 0) return 0;
        for (int i = 0; i < operands; i++) {
            Py_ssize_t stride = link->strides[axis][i];
            if (stride && link->places[i] != TD_IN_MEMORY) {
                stride = kept[i], kept[i] *= piece->dims[axis];
            }
            nest[count].strides[i] = stride, at[i] += first * stride;
            joins = joins && stride == nest[count - 1].strides[i] * nest[count - 1].count;
        }
        if (joins) {
            nest[count - 1].count *= length;
        } else if (link->end[axis] - link->first[axis] > 1 || box->sweep->dims[axis] == 1) {
            nest[count++].count = length; /* even of 1, or the axes around it might be joined */
        }
    }
    if (!count) nest[count++].count = 1;
    while (count > 1 && nest[count - 1].count == 1) count--;
    return count;
}

/* Whether the loop gives the same along `axis` as along the line that it was meant for. */
static inline int td_may_turn(const td_Work *work, const td_Axis *line, const td_Axis *axis) {
    switch (work->splits) {
    case TD_ELEMENTS: /* `may_stride_out` says why not a ufunc of one input */
        return work->kind != TD_UFUNC || work->operands > 2;
    case TD_EXTREME: /* on fewer than a vector holds, NumPy's loop goes from the left */
        return line->count < 4 && !line->strides[0] && axis->strides[0];
    default: return work->splits == TD_WRAPPING || work->splits == TD_IDEMPOTENT;
    }
}

static void td_run_link(const td_Work *work, char **at, td_Axis *nest, int count) {
    Py_ssize_t index[TD_SWEEP_AXES] = {0}, steps[12];
    if (count > 1 && td_are_short_sums(work, nest)) {
        do {
            (work->high[0] == 8 ? td_sum_doubles : td_sum_floats)(at[0], at[1], nest);
        } while (td_advance(nest + 2, count - 2, index, at, 2));
        return;
    }
    if (count > 1 && td_are_short_copies(work, nest)) {
        do {
            td_copy_rows(at[0], at[1], nest, work->high[0]);
        } while (td_advance(nest + 2, count - 2, index, at, 2));
        return;
    }
    if (count > 1 && nest[0].count < TD_SHORT_LINE) {
        if (count == 2 && work->on_rows && work->on_rows(at, work->sizes, nest, work->data)) return;
        int longest = 0;
        for (int axis = 1; axis < count; axis++) {
            if (nest[axis].count > nest[longest].count && td_may_turn(work, nest, nest + axis)) {
                longest = axis;
            }
        }
        const td_Axis chosen = nest[longest];
        memmove(nest + 1, nest, longest * sizeof chosen);
        nest[0] = chosen;
    }
    if (work->kind != TD_OTHER && work->splits != TD_ITEMS) { /* they have no further steps */
        td_run_lines(work, nest[0].count, nest[0].strides, nest + 1, count - 1, at);
        return;
    }
    memcpy(steps, work->steps, sizeof steps);
    for (int i = 0; i < work->operands; i++) steps[i] = nest[0].strides[i];
    td_run_lines(work, nest[0].count, steps, nest + 1, count - 1, at);
}

/* A link reads its operands in short bursts, which the processor does not foresee. So each link
 * first asks for its share of what follows this piece, and memory works while the loops do. */
static inline void td_fetch_ahead(const td_Box *box, const Py_ssize_t *index, Py_ssize_t size,
                                  int number) {
    const int links = box->sweep->count;
    const Py_ssize_t from = size * number / links, to = size * (number + 1) / links;
    for (int stream = 0; stream < box->streams; stream++) {
        const int owner = box->fetched[stream] / TD_MOST_OPERANDS;
        const int operand = box->fetched[stream] % TD_MOST_OPERANDS;
        const Py_ssize_t step = box->sweep->links[owner].strides[0][operand];
        const uintptr_t next = (uintptr_t)td_address(box, owner, operand, index, 0) + size * step;
        for (Py_ssize_t byte = from * step; byte < to * step; byte += TD_CACHE_LINE) {
            __builtin_prefetch((const void *)(next + byte), 0, 2); /* to the second cache */
        }
    }
}

/* The links from `start` to before `stop` on the box's elements from `first` to before `end`.
 *
 * If all fit in one block, the scratch has them all then. */
static void td_run_elements(const td_Box *box, int start, int stop, Py_ssize_t first,
                            Py_ssize_t end) {
    const td_Sweep *sweep = box->sweep;
    td_Piece piece;
    for (Py_ssize_t element = first; element < end;) {
        const Py_ssize_t room = Py_MIN(end - element, box->block);
        const Py_ssize_t kept = end - first <= box->block ? element - first : 0;
        Py_ssize_t size = 1;
        td_locate(box, element, piece.index);
        for (int axis = 0, is_whole = 1; axis < sweep->axes; axis++) {
            const Py_ssize_t left = box->dims[axis] - piece.index[axis];
            size *= piece.dims[axis] = is_whole ? Py_MIN(left, room / size) : 1;
            is_whole &= piece.dims[axis] == box->dims[axis];
        }
        for (int number = start; number < stop; number++) {
            const td_Link *link = &sweep->links[number];
            char *at[TD_MOST_OPERANDS] = {NULL};
            td_Axis nest[TD_SWEEP_AXES];
            for (int i = 0; i < link->work->operands; i++) {
                at[i] = td_address(box, number, i, piece.index, kept);
            }
            td_fetch_ahead(box, piece.index, size, number);
            const int axes = td_nest_of(box, link, &piece, at, nest);
            if (!axes) continue;
            td_run_link(link->work, at, nest, axes);
            td_gather_errors(box, number);
        }
        element += size;
    }
}

#endif

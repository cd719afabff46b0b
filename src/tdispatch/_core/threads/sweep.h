/* Loops that go over the same elements together. `blocks.h` says how. */
#ifndef TDISPATCH_SWEEP_H
#define TDISPATCH_SWEEP_H

#include "../base/work.h"

enum {
    TD_SWEEP_AXES = 8,
    TD_MOST_LINKS = 64,
    TD_MOST_TOTALS = 16, /* sums of all the elements */
    TD_WIDEST = 192, /* bytes of scratch for an element, so that a block has at least 256 */
    TD_LONGEST_ROW = 256, /* elements, so that a block holds a row */
    TD_IN_MEMORY = -1
};

typedef struct {
    const td_Work *work; /* for its loop. The sweep's axes replace the work's own */
    /* Its window: along each axis it runs from `first` to before `end`, and most often on all. */
    Py_ssize_t first[TD_SWEEP_AXES], end[TD_SWEEP_AXES];
    /* Of an operand in the scratch, they only say along which axes it moves. */
    Py_ssize_t strides[TD_SWEEP_AXES][TD_MOST_OPERANDS];
    /* In the scratch: the bytes that one element takes in all earlier places. Only operands of one
     * size may follow one another in a place. */
    int places[TD_MOST_OPERANDS];
} td_Link;

typedef struct {
    int axes, count, width; /* `width` is the bytes that an element takes in all places */
    Py_ssize_t dims[TD_SWEEP_AXES]; /* from the innermost */
    int row_axes; /* the first so many are a row, which no block and no part cuts */
    td_Link *links;
} td_Sweep;

#endif

/* One call of an inner loop, or a nest of such calls, but for where its operands are. */
#ifndef TDISPATCH_WORK_H
#define TDISPATCH_WORK_H

#include <Python.h>

#define TD_MOST_OPERANDS 4

typedef void (*td_loop)(char **, Py_ssize_t *, Py_ssize_t *, void *);

/* What a work does. */
enum {
    TD_COPY_WORK, /* from its first operand to its second */
    TD_UFUNC,
    TD_GUFUNC, /* how it sums may depend on whether its first two operands start at one address */
    TD_GUARD,
    TD_QUIET, /* the flags that it raises mean nothing */
    TD_OTHER
};

/* How a work may be cut up without changing a bit. Unless it is TD_WHOLE, its loop is thread-safe,
 * and what it writes overlaps no other operand but element for element. */
enum {
    TD_WHOLE,
    TD_ITEMS,    /* each stands alone, and is more than one element */
    TD_ELEMENTS, /* each stands alone */
    /* Reductions, on the operands (totals, terms, totals). The terms of one total are... */
    TD_IN_ORDER,
    TD_PAIRWISE, /* a sum of float32 or float64 */
    TD_PAIRWISE_COMPLEX,
    TD_EXTREME,   /* a minimum or a maximum of those floats, where only the sign of 0 minds order */
    TD_WRAPPING,  /* a sum of integers, in any order */
    TD_IDEMPOTENT /* in any order, and any number of times */
};

typedef struct {
    Py_ssize_t count;
    Py_ssize_t strides[TD_MOST_OPERANDS];
} td_Axis;

/* A loop on two axes at once, of which the first is short. Returns 0 if it does not take these. */
typedef int (*td_rows_loop)(char **, const Py_ssize_t *sizes, const td_Axis *nest, void *);

/* Two are equal if their bytes are, up to the last axis in use. So there is no padding. */
typedef struct {
    td_loop function;
    td_rows_loop on_rows; /* or NULL */
    void *data;
    const char *name; /* in NumPy's warnings */
    unsigned char kind, code, operands, reads, writes, fails, splits, outer;
    Py_ssize_t weight; /* what one item costs; see threads/pool.pxd */
    Py_ssize_t sizes[5], steps[12]; /* as the loop gets them: those of its line come first */
    Py_ssize_t low[TD_MOST_OPERANDS], high[TD_MOST_OPERANDS]; /* the bytes of one item */
    td_Axis axes[64]; /* around the line, from the innermost */
} td_Work;

#define TD_WORK_HEAD offsetof(td_Work, axes)
#define td_work_bytes(work) (TD_WORK_HEAD + (work)->outer * sizeof(td_Axis))

#endif

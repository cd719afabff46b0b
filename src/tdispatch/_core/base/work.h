/* One call of an inner loop, or a nest of such calls, but for where its operands are. */
#ifndef TDISPATCH_WORK_H
#define TDISPATCH_WORK_H

#include <Python.h>

#define TD_MOST_OPERANDS 4

typedef void (*td_loop)(char **, Py_ssize_t *, Py_ssize_t *, void *);

typedef struct {
    Py_ssize_t count;
    Py_ssize_t strides[TD_MOST_OPERANDS];
} td_Axis;

/* Two are equal if their bytes are, up to the last axis in use. So there is no padding. */
typedef struct {
    td_loop function;
    void *data;
    const char *name; /* in NumPy's warnings */
    unsigned char kind, code, operands, reads, writes, fails;
    unsigned short outer;
    Py_ssize_t sizes[5], steps[12]; /* as the loop gets them: those of its line come first */
    Py_ssize_t low[TD_MOST_OPERANDS], high[TD_MOST_OPERANDS]; /* the bytes of one item */
    td_Axis axes[64]; /* around the line, from the innermost */
} td_Work;

#define TD_WORK_HEAD offsetof(td_Work, axes)
#define td_work_bytes(work) (TD_WORK_HEAD + (work)->outer * sizeof(td_Axis))

#endif

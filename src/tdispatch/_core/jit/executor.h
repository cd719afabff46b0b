/* Running a program's instructions. Nothing here touches a Python object. */
#ifndef TDISPATCH_EXECUTOR_H
#define TDISPATCH_EXECUTOR_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "../base/capi.h"
#include "../threads/nests.h"

/* A few elements cost less than calling NumPy's loop for them. These operations are exact, so a
 * loop of our own gives the same bits. An opcode is an operation plus a pattern. */
enum {
    TD_ONE,      /* element */
    TD_LINES,    /* all operands are contiguous */
    TD_LINE_ONE, /* and the second is one element */
    TD_ONE_LINE,
    TD_TABLE,    /* of the offsets of each element */
    TD_PATTERNS
};
enum {
    TD_CLEARING, /* a loop of NumPy's that may clear the floating-point flags */
    TD_LOOP,     /* any other loop */
    TD_MOVE,
    TD_SHORT_SUMS,
    TD_COPY, /* of 8-byte elements */
    TD_NEGATIVE = TD_COPY + TD_PATTERNS,
    TD_ADD = TD_NEGATIVE + TD_PATTERNS,
    TD_SUBTRACT = TD_ADD + TD_PATTERNS,
    TD_MULTIPLY = TD_SUBTRACT + TD_PATTERNS,
    TD_DIVIDE = TD_MULTIPLY + TD_PATTERNS,
    TD_SINGLE_PRECISION = 4 * TD_PATTERNS /* to add to one of the last four */
};
enum { TD_DONE, TD_FLAGGED, TD_NAN };

#define TD_OFFSET_BITS 40

typedef int32_t td_Offsets[3];

typedef struct {
    const td_Work *work;
    uint32_t opcode;
    uint32_t watched; /* the floating-point errors that end the replay, in NumPy's bits */
    uint64_t places[TD_MOST_OPERANDS]; /* a slot, and below it an offset */
    const td_Offsets *table;
    Py_ssize_t count; /* of its elements, or its table's rows; for TD_MOVE its bytes */
} td_Instruction;

#define TD_AT(operand) (bases[now->places[operand] >> TD_OFFSET_BITS] + \
                        (now->places[operand] & (((uint64_t)1 << TD_OFFSET_BITS) - 1)))

/* Of two NaNs a processor keeps the first, and a compiler may swap the operands of + and *. So
 * where one of those gives NaN, only NumPy's own loop knows its bits. */
#define TD_CHECK(COMMUTES, x, y) nans |= COMMUTES && isunordered(x, y)

/* Two at a time, which a compiler makes one vector instruction. */
#define TD_ALONG(TYPE, SIGN, COMMUTES, A, B)                                 \
    do {                                                                     \
        const TYPE *a = (TYPE *)TD_AT(0), *b = (TYPE *)TD_AT(1);             \
        TYPE *c = (TYPE *)TD_AT(2);                                          \
        Py_ssize_t i = 0, count = now->count;                                \
        for (; i + 1 < count; i += 2) {                                      \
            TYPE x = a[A * i] SIGN b[B * i];                                 \
            TYPE y = a[A * (i + 1)] SIGN b[B * (i + 1)];                     \
            c[i] = x, c[i + 1] = y;                                          \
            TD_CHECK(COMMUTES, x, y);                                        \
        }                                                                    \
        if (i < count) {                                                     \
            TYPE x = c[i] = a[A * i] SIGN b[B * i];                          \
            TD_CHECK(COMMUTES, x, x);                                        \
        }                                                                    \
    } while (0)

#define TD_UNROLLED _Pragma("GCC unroll 4")
#define TD_EACH_ROW(BODY)                                                    \
    do {                                                                     \
        char *first = TD_AT(0), *second = TD_AT(1), *third = TD_AT(2);       \
        const td_Offsets *row = now->table, *last = row + now->count;        \
        TD_UNROLLED for (; row < last; row++) {                              \
            char *a = first + (*row)[0], *b = second + (*row)[1];            \
            char *c = third + (*row)[2];                                     \
            (void)a, (void)c;                                                \
            BODY;                                                            \
        }                                                                    \
    } while (0)

#define TD_COMPUTE(TYPE, SIGN, COMMUTES, a, b, c)                            \
    do {                                                                     \
        TYPE x = *(TYPE *)(c) = *(TYPE *)(a) SIGN *(TYPE *)(b);              \
        TD_CHECK(COMMUTES, x, x);                                            \
    } while (0)

#define TD_BINARY_IN(TYPE, OPCODE, SIGN, COMMUTES)                                               \
    case OPCODE + TD_ONE: TD_COMPUTE(TYPE, SIGN, COMMUTES, TD_AT(0), TD_AT(1), TD_AT(2)); break; \
    case OPCODE + TD_LINES: TD_ALONG(TYPE, SIGN, COMMUTES, 1, 1); break;                         \
    case OPCODE + TD_LINE_ONE: TD_ALONG(TYPE, SIGN, COMMUTES, 1, 0); break;                      \
    case OPCODE + TD_ONE_LINE: TD_ALONG(TYPE, SIGN, COMMUTES, 0, 1); break;                      \
    case OPCODE + TD_TABLE: TD_EACH_ROW(TD_COMPUTE(TYPE, SIGN, COMMUTES, a, b, c)); break;

#define TD_BINARY(OPCODE, SIGN, COMMUTES)        \
    TD_BINARY_IN(double, OPCODE, SIGN, COMMUTES) \
    TD_BINARY_IN(float, OPCODE + TD_SINGLE_PRECISION, SIGN, COMMUTES)

/* NumPy adds fewer than eight terms from the left, and then adds them to the total. */
static inline int td_short_sum(double *total, const char *terms, int count, Py_ssize_t step) {
    double sum = *(double *)terms + *(double *)(terms + step);
    for (int i = 2; i < count; i++) sum += *(double *)(terms + i * step);
    *total += sum;
    return isnan(*total);
}

/* Reading the flags makes the processor wait, so it is put off: until what is watched changes, or
 * a loop may clear them. A step that fails has harmless results, so others may follow it. */
static inline int td_execute(const td_Instruction *now, const td_Instruction *end, char **bases) {
    uint32_t watched = 0;
    int nans = 0;
    for (; now < end; now++) {
        if (now->watched != watched || now->opcode == TD_CLEARING) {
            if (td_fp_errors() & watched) return TD_FLAGGED;
            watched = now->watched;
        }
        switch (now->opcode) {
        case TD_MOVE: memmove(TD_AT(1), TD_AT(0), now->count); break;
        case TD_COPY + TD_ONE: memmove(TD_AT(1), TD_AT(0), 8); break;
        case TD_COPY + TD_TABLE: TD_EACH_ROW(memmove(b, a, 8)); break;
        case TD_NEGATIVE + TD_ONE: *(double *)TD_AT(1) = -*(double *)TD_AT(0); break;
        case TD_NEGATIVE + TD_TABLE: TD_EACH_ROW(*(double *)b = -*(double *)a); break;
        case TD_SHORT_SUMS: {
            const Py_ssize_t terms = now->work->sizes[0], step = now->work->steps[1];
            TD_EACH_ROW(nans |= td_short_sum((double *)c, b, terms, step));
            break;
        }
        TD_BINARY(TD_ADD, +, 1)
        TD_BINARY(TD_SUBTRACT, -, 0)
        TD_BINARY(TD_MULTIPLY, *, 1)
        TD_BINARY(TD_DIVIDE, /, 0)
        default: {
            char *at[TD_MOST_OPERANDS] = {TD_AT(0), TD_AT(1), TD_AT(2), TD_AT(3)};
            td_run_nest(now->work, at);
        }
        }
    }
    return td_fp_errors() & watched ? TD_FLAGGED : nans ? TD_NAN : TD_DONE;
}

/* One instruction by NumPy's own loop. Returns the watched errors that it raised. */
static inline int td_execute_one(const td_Instruction *now, char **bases) {
    char *at[TD_MOST_OPERANDS] = {TD_AT(0), TD_AT(1), TD_AT(2), TD_AT(3)};
    td_fp_clear();
    td_run_nest(now->work, at);
    return td_fp_errors() & now->watched;
}

#endif

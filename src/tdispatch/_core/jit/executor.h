/* Running a program's instructions. Nothing here touches a Python object. */
#ifndef TDISPATCH_EXECUTOR_H
#define TDISPATCH_EXECUTOR_H

#include <stdint.h>
#include <string.h>

#include "../base/capi.h"
#include "../base/work.h"

/* A short line costs less than calling NumPy's loop for it. These operations are exact, so a loop
 * of our own gives the same bits. Each comes for one element, and then for a nest. */
enum {
    TD_NUMPYS, TD_MOVE, TD_MOVE_ONE, TD_MOVE_NEST,
    TD_ADD, TD_SUBTRACT = TD_ADD + 4, TD_MULTIPLY = TD_SUBTRACT + 4, TD_DIVIDE = TD_MULTIPLY + 4,
    TD_NEGATIVE = TD_DIVIDE + 4,
    TD_NEST = 1, TD_SINGLE_PRECISION = 2
};
enum { TD_DONE, TD_FLAGGED, TD_TWO_NANS };

#define TD_OFFSET_BITS 40

typedef struct {
    const td_Work *work;
    uint32_t opcode;
    uint32_t watched; /* the floating-point errors that end the replay, in NumPy's bits */
    uint64_t places[TD_MOST_OPERANDS]; /* a slot, and below it an offset */
} td_Instruction;

#define TD_AT(operand) (bases[now->places[operand] >> TD_OFFSET_BITS] + \
                        (now->places[operand] & (((uint64_t)1 << TD_OFFSET_BITS) - 1)))

/* Move the pointers on to the nest's next line. Returns 0 after the last. */
static inline int td_advance(const td_Work *work, Py_ssize_t *index, char **at, int operands) {
    for (int axis = 0; axis < work->outer; axis++) {
        const td_Axis *outer = &work->axes[axis];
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
    } while (work->outer && td_advance(work, index, at, work->operands));
}

#define TD_MOST_OWN_AXES 4

#define TD_EACH_LINE(OPERANDS, BODY)                                      \
    do {                                                                  \
        const Py_ssize_t count = work->sizes[0];                          \
        const Py_ssize_t a_step = work->steps[0], b_step = work->steps[1]; \
        const Py_ssize_t c_step = OPERANDS > 2 ? work->steps[2] : 0;      \
        Py_ssize_t index[TD_MOST_OWN_AXES] = {0};                         \
        char *at[3] = {TD_AT(0), TD_AT(1), OPERANDS > 2 ? TD_AT(2) : NULL}; \
        do {                                                              \
            for (Py_ssize_t i = 0; i < count; i++) {                      \
                char *a = at[0] + i * a_step, *b = at[1] + i * b_step;    \
                char *c = OPERANDS > 2 ? at[2] + i * c_step : NULL;       \
                (void)c;                                                  \
                BODY;                                                     \
            }                                                             \
        } while (work->outer && td_advance(work, index, at, OPERANDS));   \
    } while (0)

/* Of two NaNs a processor keeps the first, and a compiler may swap the operands of + and *. */
#define TD_COMPUTE(TYPE, SIGN, COMMUTES, a, b, c)                  \
    do {                                                           \
        TYPE x = *(TYPE *)(a), y = *(TYPE *)(b);                   \
        if (COMMUTES && x != x && y != y && memcmp(a, b, sizeof x)) return TD_TWO_NANS; \
        *(TYPE *)(c) = x SIGN y;                                   \
    } while (0)

#define TD_BINARY_IN(TYPE, OPCODE, SIGN, COMMUTES)                          \
    case OPCODE:                                                            \
        TD_COMPUTE(TYPE, SIGN, COMMUTES, TD_AT(0), TD_AT(1), TD_AT(2));     \
        break;                                                              \
    case OPCODE + TD_NEST:                                                  \
        TD_EACH_LINE(3, TD_COMPUTE(TYPE, SIGN, COMMUTES, a, b, c));         \
        break;

#define TD_BINARY(OPCODE, SIGN, COMMUTES)        \
    TD_BINARY_IN(double, OPCODE, SIGN, COMMUTES) \
    TD_BINARY_IN(float, OPCODE + TD_SINGLE_PRECISION, SIGN, COMMUTES)

/* The flags are read lazily: before what is watched changes, and before a loop of NumPy's, which
 * may clear them. A step that fails has harmless results, so some others may follow it. */
static inline int td_execute(const td_Instruction *now, const td_Instruction *end, char **bases) {
    uint32_t watched = 0;
    for (; now < end; now++) {
        const td_Work *work = now->work;
        if (now->watched != watched || now->opcode == TD_NUMPYS) {
            if (td_fp_errors() & watched) return TD_FLAGGED;
            watched = now->watched;
        }
        switch (now->opcode) {
        case TD_MOVE:
            memmove(TD_AT(1), TD_AT(0), work->sizes[0] * work->high[0]);
            break;
        case TD_MOVE_ONE:
            memmove(TD_AT(1), TD_AT(0), 8);
            break;
        case TD_MOVE_NEST:
            TD_EACH_LINE(2, memmove(b, a, 8));
            break;
        TD_BINARY(TD_ADD, +, 1)
        TD_BINARY(TD_SUBTRACT, -, 0)
        TD_BINARY(TD_MULTIPLY, *, 1)
        TD_BINARY(TD_DIVIDE, /, 0)
        case TD_NEGATIVE:
            *(double *)TD_AT(1) = -*(double *)TD_AT(0);
            break;
        case TD_NEGATIVE + TD_NEST:
            TD_EACH_LINE(2, *(double *)b = -*(double *)a);
            break;
        default: {
            char *at[TD_MOST_OPERANDS] = {TD_AT(0), TD_AT(1), TD_AT(2), TD_AT(3)};
            td_run_nest(work, at);
        }
        }
    }
    return td_fp_errors() & watched ? TD_FLAGGED : TD_DONE;
}

/* One instruction by NumPy's own loop. Returns the watched errors that it raised. */
static inline int td_execute_one(const td_Instruction *now, char **bases) {
    char *at[TD_MOST_OPERANDS] = {TD_AT(0), TD_AT(1), TD_AT(2), TD_AT(3)};
    td_fp_clear();
    td_run_nest(now->work, at);
    return td_fp_errors() & now->watched;
}

#endif

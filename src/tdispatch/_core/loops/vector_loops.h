/* A ufunc's loop around one of libmvec's functions.
 *
 * libmvec raises flags that NumPy doesn't, misses others, and is slow on special values. So it gets
 * only ordinary elements, for which NumPy would raise nothing, and whatever it raises is dropped.
 * The rare ones take their values and their flags from NumPy's loop. Which of the two an element is
 * depends on its value alone, and so does its result.
 *
 * Nothing here touches a Python object, or keeps anything between calls. */
#ifndef TDISPATCH_VECTOR_LOOPS_H
#define TDISPATCH_VECTOR_LOOPS_H

#include "../base/capi.h"

typedef void (*td_UfuncLoop)(char **, const Py_ssize_t *, const Py_ssize_t *, void *);

/* How a result comes from libmvec's function. Those from TD_TWO_INPUTS on have two. */
enum {
    TD_ONE_INPUT,
    TD_LOGISTIC, /* from exp */
    TD_TWO_INPUTS,
    TD_POWER,
    TD_SIMPLE_POWER /* products and square roots alone: all other powers count as rare */
};

/* A loop's data. It is never changed once the ufunc exists. */
typedef struct {
    void *vector;
    td_UfuncLoop numpy_loop;
    void *numpy_data;
    int recipe, itemsize, vector_bytes;
    /* An ordinary operand is within [low, high], and is zero or at least `tiny` in magnitude. For
     * x ** y, `high` bounds the binary exponents of x and of the result, and `tiny` is for y. */
    double low, high, tiny;
} td_VectorFunction;

#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__)

#include <dlfcn.h>
#include <fenv.h>
#include <immintrin.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#define TD_BLOCK 256 /* elements */

/* Room for a block, and one more: NumPy rounds otherwise where it suspects that lines overlap. */
typedef union {
    double of_double[TD_BLOCK + 1];
    float of_float[TD_BLOCK + 1];
} td_Line;

typedef struct {
    char *inputs[2];
    int moves[2]; /* or else that input is one element; otherwise its elements are side by side */
    char *out;
    int count, rare_count;
    int rare_places[TD_BLOCK];
    td_Line rare_inputs[2]; /* copies, since `out` may be an input */
} td_Block;

#define TD_REAL double
#define TD_ITEMSIZE 8
#define TD_BYTES 32
#include "vector_blocks.h"
#define TD_REAL double
#define TD_ITEMSIZE 8
#define TD_BYTES 64
#include "vector_blocks.h"
#define TD_REAL float
#define TD_ITEMSIZE 4
#define TD_BYTES 32
#include "vector_blocks.h"
#define TD_REAL float
#define TD_ITEMSIZE 4
#define TD_BYTES 64
#include "vector_blocks.h"

static int (*const td_block_functions[2][2])(const td_VectorFunction *, td_Block *) = {
    {td_compute_float_32, td_compute_float_64},
    {td_compute_double_32, td_compute_double_64},
};

/* NULL if libmvec lacks it, or this processor could not run it. The library is never closed. */
static void *td_find_vector_function(const char *symbol, int vector_bytes) {
    int runs = vector_bytes == 64
        ? __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")
        : vector_bytes == 32 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    void *library = runs ? dlopen("libmvec.so.1", RTLD_NOW | RTLD_LOCAL) : NULL;
    return library ? dlsym(library, symbol) : NULL;
}

static inline void td_copy_line(
    char *to, Py_ssize_t to_step, const char *from, Py_ssize_t from_step, int count, int itemsize
) {
    if (itemsize == 8) {
        for (int i = 0; i < count; i++) memcpy(to + i * to_step, from + i * from_step, 8);
    } else {
        for (int i = 0; i < count; i++) memcpy(to + i * to_step, from + i * from_step, 4);
    }
}

static inline double td_read_real(const char *place, int itemsize) {
    union { double wide; float narrow; } item;
    td_copy_line((char *)&item, 0, place, 0, 1, itemsize);
    return itemsize == 8 ? item.wide : item.narrow;
}

/* Some of NumPy's loops clear the flags, and those of earlier work have yet to be reported. */
static void td_run_numpy_loop(
    const td_VectorFunction *f, char **data, Py_ssize_t count, const Py_ssize_t *steps
) {
    int before = td_fp_raised();
    f->numpy_loop(data, &count, steps, f->numpy_data);
    if (before && before & ~td_fp_raised()) feraiseexcept(before);
}

/* Given one of these as the power of a whole line, NumPy's loop takes one exact operation. */
static inline int td_is_numpys_shortcut(const char *power, int itemsize) {
    static const double wide[] = {2, 0.5, -1, 1, 0};
    static const float narrow[] = {2, 0.5, -1, 1, 0};
    int found = 0; /* by bits, since comparing a signaling NaN would raise a flag */
    for (int i = 0; i < 5; i++) {
        found |= itemsize == 8 ? !memcmp(power, &wide[i], 8) : !memcmp(power, &narrow[i], 4);
    }
    return found;
}

/* Give such a power the last bit that it has as that of a whole line. The flags are already up. */
static void td_redo_by_shortcut(const td_VectorFunction *f, char *base, char *power, char *out) {
    if (!td_is_numpys_shortcut(power, f->itemsize)) return;
    fexcept_t flags;
    fegetexceptflag(&flags, TD_FP_ERRORS);
    double result = td_read_real(out, f->itemsize);
    if (isfinite(result) && result != 0) {
        td_run_numpy_loop(f, (char *[]){base, power, out}, 1, (Py_ssize_t[]){0, 0, 0});
    }
    fesetexceptflag(&flags, TD_FP_ERRORS);
}

static void td_finish_rare(const td_VectorFunction *f, td_Block *block, int inputs) {
    const int size = f->itemsize;
    td_Line line;
    char *first = (char *)&block->rare_inputs[0], *second = (char *)&block->rare_inputs[1];
    char *results = (char *)&line, *data[] = {first, inputs == 2 ? second : results, results};
    td_run_numpy_loop(f, data, block->rare_count, (Py_ssize_t[]){size, size, size});
    for (int i = 0; i < block->rare_count; i++) {
        char *result = results + i * size;
        if (f->recipe >= TD_POWER) {
            td_redo_by_shortcut(f, first + i * size, second + i * size, result);
        }
        td_copy_line(block->out + block->rare_places[i] * size, 0, result, 0, 1, size);
    }
}

static inline void td_run_block(const td_VectorFunction *f, td_Block *block, int inputs) {
    const int size = f->itemsize;
    unsigned int status = _mm_getcsr(); /* whose bits for the flags are <fenv.h>'s */
    block->rare_count = 0;
    int is_done = td_block_functions[size == 8][f->vector_bytes == 64](f, block);
    if ((_mm_getcsr() ^ status) & TD_FP_ERRORS) _mm_setcsr(status);
    if (!is_done) {
        Py_ssize_t steps[] = {block->moves[0] * size, block->moves[1] * size, size};
        char *data[] = {block->inputs[0], block->inputs[1], block->out};
        td_run_numpy_loop(f, data, block->count, steps);
    } else if (block->rare_count) {
        td_finish_rare(f, block, inputs);
    }
}

static void td_vector_loop(char **data, const Py_ssize_t *count, const Py_ssize_t *steps, void *at) {
    const td_VectorFunction *f = at;
    const int size = f->itemsize, inputs = f->recipe >= TD_TWO_INPUTS ? 2 : 1;
    td_Line lines[3];
    td_Block block;
    if (f->recipe >= TD_POWER && *count && !steps[1] && td_is_numpys_shortcut(data[1], size)) {
        td_run_numpy_loop(f, data, *count, steps);
        return;
    }
    for (Py_ssize_t done = 0; done < *count; done += TD_BLOCK) {
        block.count = *count - done < TD_BLOCK ? (int)(*count - done) : TD_BLOCK;
        for (int i = 0; i < inputs; i++) {
            block.inputs[i] = data[i] + done * steps[i];
            block.moves[i] = steps[i] != 0;
            if (steps[i] && steps[i] != size) {
                td_copy_line((char *)&lines[i], size, block.inputs[i], steps[i], block.count, size);
                block.inputs[i] = (char *)&lines[i];
            }
        }
        char *out = data[inputs] + done * steps[inputs];
        block.out = steps[inputs] == size ? out : (char *)&lines[2];
        td_run_block(f, &block, inputs);
        if (block.out != out) td_copy_line(out, steps[inputs], block.out, size, block.count, size);
    }
}

#else

#define td_find_vector_function(symbol, vector_bytes) NULL
#define td_vector_loop ((td_UfuncLoop)NULL)

#endif
#endif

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
/* Whole powers between these multiply. The errors of four roundings come to less than 4 ULP. */
#define TD_LEAST_POWER (-4)
#define TD_MOST_POWER 5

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

/* An infinity or a NaN reads as infinity, so that no signaling NaN raises a flag here. */
static inline double td_read_real(const char *place, int itemsize) {
    union { double wide; float narrow; uint64_t wide_bits; uint32_t narrow_bits; } item;
    td_copy_line((char *)&item, 0, place, 0, 1, itemsize);
    if (itemsize == 8) return ~item.wide_bits >> 52 & 0x7FF ? item.wide : INFINITY;
    return ~item.narrow_bits >> 23 & 0xFF ? item.narrow : INFINITY;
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
static inline int td_is_shortcut(double y) {
    return y == 2 || y == 0.5 || y == -1 || y == 1 || y == 0;
}

/* Give such a power the last bit that it has as that of a whole line. The flags are already up. */
static void td_redo_by_shortcut(const td_VectorFunction *f, char *base, char *power, char *out) {
    double result = td_read_real(out, f->itemsize);
    if (isfinite(result) && result != 0 && td_is_shortcut(td_read_real(power, f->itemsize))) {
        fexcept_t flags;
        fegetexceptflag(&flags, TD_FP_ERRORS);
        td_run_numpy_loop(f, (char *[]){base, power, out}, 1, (Py_ssize_t[]){0, 0, 0});
        fesetexceptflag(&flags, TD_FP_ERRORS);
    }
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

static inline __attribute__((always_inline)) void td_run_block(
    const td_VectorFunction *f, td_Block *block, int inputs
) {
    const int size = f->itemsize;
    unsigned int status = _mm_getcsr();
    block->rare_count = 0;
    int is_done = td_block_functions[size == 8][f->vector_bytes == 64](f, block);
    _mm_setcsr(status); /* which takes less time than waiting to see whether a flag went up */
    if (!is_done) {
        Py_ssize_t steps[] = {block->moves[0] * size, block->moves[1] * size, size};
        char *data[] = {block->inputs[0], block->inputs[1], block->out};
        td_run_numpy_loop(f, data, block->count, steps);
    } else if (block->rare_count) {
        td_finish_rare(f, block, inputs);
    }
}

static __attribute__((noinline)) void td_run_blocks(
    const td_VectorFunction *f, char **data, Py_ssize_t count, const Py_ssize_t *steps
) {
    const int size = f->itemsize, inputs = f->recipe >= TD_TWO_INPUTS ? 2 : 1;
    td_Line lines[3];
    td_Block block;
    for (Py_ssize_t done = 0; done < count; done += TD_BLOCK) {
        block.count = count - done < TD_BLOCK ? (int)(count - done) : TD_BLOCK;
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

/* Whether NumPy's loop gives a line with this one power the bits that it would get by blocks. */
static inline int td_suits_numpy(const td_VectorFunction *f, char *power, const Py_ssize_t *steps) {
    double y = td_read_real(power, f->itemsize);
    if (td_is_shortcut(y)) return 1;
    int is_multiplied = y >= TD_LEAST_POWER && y <= TD_MOST_POWER && y == (int)y;
    int is_contiguous = steps[0] == f->itemsize && steps[2] == f->itemsize;
    return f->recipe == TD_SIMPLE_POWER && !is_multiplied && is_contiguous;
}

static void td_vector_loop(
    char **data, const Py_ssize_t *dims, const Py_ssize_t *steps, void *function
) {
    const td_VectorFunction *f = function;
    const Py_ssize_t count = dims[0], item = f->itemsize;
    if (f->recipe < TD_TWO_INPUTS && count <= TD_BLOCK && steps[0] == item && steps[1] == item) {
        td_Block block; /* most small calls, for which the general way's set-up would show */
        block.inputs[0] = data[0], block.moves[0] = 1, block.out = data[1], block.count = count;
        td_run_block(f, &block, 1);
    } else if (f->recipe >= TD_POWER && count && !steps[1] && td_suits_numpy(f, data[1], steps)) {
        td_run_numpy_loop(f, data, count, steps);
    } else {
        td_run_blocks(f, data, count, steps);
    }
}

#else

#define td_find_vector_function(symbol, vector_bytes) NULL
#define td_vector_loop ((td_UfuncLoop)NULL)

#endif
#endif

/* The parts of a triangular solve that compute with elements, once for each dtype. */
#include <Python.h>
#include <string.h>

/* As in a BLAS, the widest vectors are used, and the last bits depend on the processor. */
#if defined(__x86_64__) && defined(__GLIBC__)
#define TD_WIDE_VECTORS __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define TD_WIDE_VECTORS
#endif

/* A leaf is a triangle that is not halved. */
#define TD_MOST_ROWS 64 /* of a leaf */
#define TD_STRIP 32     /* columns that it keeps in registers */

/* A triangle, but for where it starts and how many rows it has. Its unknowns are in C order. */
typedef struct {
    Py_ssize_t down, across; /* its strides */
    Py_ssize_t columns;      /* of the unknowns */
    int lower, unit_diagonal;
} td_Triangle;

typedef struct {
    Py_ssize_t itemsize;
    Py_ssize_t strip; /* the most columns that `solve_leaf` takes at a time */
    int (*is_singular)(const td_Triangle *, const char *a, Py_ssize_t rows);
    /* Copies b, which has these strides, to x. */
    void (*load)(char *x, const char *b, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t down,
                 Py_ssize_t across);
    void (*subtract)(char *x, const char *terms, Py_ssize_t count);
    void (*solve_leaf)(const td_Triangle *, const char *a, char *x, Py_ssize_t rows);
} td_Arithmetic;

/* A compiler makes vector code at -O2 only of a fixed count, and keeps it in registers only if the
 * loop is unrolled. */
#define TD_EACH(k, COUNT) _Pragma("GCC unroll 32") for (int k = 0; k < (COUNT); k++)
#define TD_AT(T, a, offset) (*(const T *)((a) + (offset)))

#define TD_COPY_COLUMNS(T, WIDTH)                                                             \
    for (Py_ssize_t i = 0; i < rows; i++)                                                     \
        TD_EACH(k, WIDTH) x[i * columns + j + k] = TD_AT(T, b, i * down + (j + k) * across);

/* Substitution in WIDTH columns at a time, for as long as so many are left. Solved rows are read
 * from a copy, since rows that lie a power of 2 apart would push each other out of the cache. */
#define TD_SUBSTITUTE(T, WIDTH)                                                               \
    for (; left >= (WIDTH); left -= (WIDTH), x += (WIDTH)) {                                  \
        _Alignas(64) T solved[TD_MOST_ROWS][WIDTH];                                           \
        for (Py_ssize_t i = 0; i < rows; i++) {                                               \
            T sums[WIDTH], *row = x + i * step;                                               \
            TD_EACH(k, WIDTH) sums[k] = row[k];                                               \
            for (Py_ssize_t j = 0; j < i; j++) {                                              \
                const T factor = TD_AT(T, a, i * down + j * across);                          \
                TD_EACH(k, WIDTH) sums[k] -= factor * solved[j][k];                           \
            }                                                                                 \
            if (!triangle->unit_diagonal) {                                                   \
                const T pivot = TD_AT(T, a, i * (down + across));                             \
                TD_EACH(k, WIDTH) sums[k] /= pivot;                                           \
            }                                                                                 \
            TD_EACH(k, WIDTH) row[k] = solved[i][k] = sums[k];                                \
        }                                                                                     \
    }

#define TD_ARITHMETIC(NAME, T, WIDTH)                                                         \
    static int NAME##_is_singular(const td_Triangle *triangle, const char *a,                 \
                                  Py_ssize_t rows) {                                          \
        for (Py_ssize_t i = 0; i < rows && !triangle->unit_diagonal; i++)                     \
            if (TD_AT(T, a, i * (triangle->down + triangle->across)) == 0) return 1;          \
        return 0;                                                                             \
    }                                                                                         \
    static void NAME##_load(char *out, const char *b, Py_ssize_t rows, Py_ssize_t columns,    \
                            Py_ssize_t down, Py_ssize_t across) {                             \
        T *x = (T *)out;                                                                      \
        Py_ssize_t j = 0;                                                                     \
        if (across == sizeof(T)) {                                                            \
            for (Py_ssize_t i = 0; i < rows; i++)                                             \
                memcpy(x + i * columns, b + i * down, columns * sizeof(T));                   \
            return;                                                                           \
        }                                                                                     \
        /* Down several columns at a time, so as to fill whole lines of the cache. */         \
        for (; j + 16 <= columns; j += 16) TD_COPY_COLUMNS(T, 16)                             \
        for (; j < columns; j++) TD_COPY_COLUMNS(T, 1)                                        \
    }                                                                                         \
    TD_WIDE_VECTORS static void NAME##_subtract(char *restrict x, const char *restrict terms, \
                                                Py_ssize_t count) {                           \
        Py_ssize_t i = 0;                                                                     \
        for (; i < (count & -TD_STRIP); i++) ((T *)x)[i] -= ((const T *)terms)[i];            \
        for (; i < count; i++) ((T *)x)[i] -= ((const T *)terms)[i];                          \
    }                                                                                         \
    TD_WIDE_VECTORS static void NAME##_solve_leaf(const td_Triangle *triangle, const char *a, \
                                                  char *unknowns, Py_ssize_t rows) {          \
        Py_ssize_t down = triangle->down, across = triangle->across;                          \
        Py_ssize_t step = triangle->columns, left = step;                                     \
        T *x = (T *)unknowns;                                                                 \
        if (!triangle->lower) { /* seen from its last element, it is a lower one */           \
            a += (rows - 1) * (down + across), x += (rows - 1) * step;                        \
            down = -down, across = -across, step = -step;                                     \
        }                                                                                     \
        TD_SUBSTITUTE(T, WIDTH)                                                               \
        TD_SUBSTITUTE(T, ((WIDTH) + 3) / 4)                                                   \
        TD_SUBSTITUTE(T, ((WIDTH) + 15) / 16)                                                 \
        TD_SUBSTITUTE(T, 1)                                                                   \
    }                                                                                         \
    static const td_Arithmetic NAME = {sizeof(T), WIDTH, NAME##_is_singular, NAME##_load,     \
                                       NAME##_subtract, NAME##_solve_leaf};

TD_ARITHMETIC(td_in_float32, float, TD_STRIP)
TD_ARITHMETIC(td_in_float64, double, TD_STRIP)
TD_ARITHMETIC(td_in_complex64, float _Complex, 2)
TD_ARITHMETIC(td_in_complex128, double _Complex, 2)

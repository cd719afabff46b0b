/* + - * / and the integers' minimum and maximum, as inner loops that start at once.
 *
 * NumPy's take as long to choose their path as a line of thirty elements takes, and a stencil or a
 * broadcast has thousands of such lines. IEEE 754 fixes each result and each flag of these
 * operations, so any loop has NumPy's bits. A line that is reduced goes on to NumPy's loop,
 * which is their data, since it adds in an order of its own.
 */
#include <Python.h>
#include <stdint.h>
#include <string.h>

typedef void (*td_BinaryLoop)(char **, const Py_ssize_t *, const Py_ssize_t *, void *);

#if defined(__x86_64__) && defined(__GNUC__)

/* By the bytes of the widest vector. */
#define TD_TARGET_64 __attribute__((target("avx512f,avx512dq,avx512vl")))
#define TD_TARGET_32 __attribute__((target("avx2")))

#define TD_add(a, b) ((a) + (b))
#define TD_subtract(a, b) ((a) - (b))
#define TD_multiply(a, b) ((a) * (b))
#define TD_divide(a, b) ((a) / (b))
/* A comparison of vectors gives all ones where it holds, and so does minus one of numbers. */
#define TD_MASK(test) ((test) * (sizeof(test) == sizeof(int) ? -1 : 1))
#define TD_minimum(a, b) ((b) ^ (((a) ^ (b)) & TD_MASK((a) < (b))))
#define TD_maximum(a, b) ((b) ^ (((a) ^ (b)) & TD_MASK((a) > (b))))

/* A line of at least BYTES. Its last vector overlaps the one before, and so is computed first, while
 * an input that is also `out` still has its values. */
#define TD_VECTORS(T, OP, BYTES, FIRST, SECOND)                                                    \
    if (size >= (BYTES)) {                                                                         \
        typedef T Vector __attribute__((vector_size(BYTES), aligned(1), may_alias));               \
        const Vector last = OP(FIRST(a, size - (BYTES)), SECOND(b, size - (BYTES)));               \
        _Pragma("GCC unroll 4") for (Py_ssize_t i = 0; i < size - (BYTES); i += (BYTES))           \
            *(Vector *)(out + i) = OP(FIRST(a, i), SECOND(b, i));                                  \
        *(Vector *)(out + size - (BYTES)) = last;                                                  \
        return;                                                                                    \
    }
#define TD_LINE(at, i) (*(const Vector *)((at) + (i)))
/* Not `0 + x`, which would lose the sign of a zero. */
#define TD_ONE(at, i) (one - (Vector){0})
#define TD_WIDTHS_32(T, OP, FIRST, SECOND) TD_VECTORS(T, OP, 32, FIRST, SECOND)
#define TD_WIDTHS_64(T, OP, FIRST, SECOND)                                                         \
    TD_VECTORS(T, OP, 64, FIRST, SECOND) TD_VECTORS(T, OP, 32, FIRST, SECOND)

/* Whether these bytes lie outside `out`. If not, the elements go one by one and in order. */
#define TD_IS_CLEAR(at, bytes)                                                                     \
    ((uintptr_t)out - (uintptr_t)(at) + size - 1 >= (uintptr_t)size + (bytes) - 1)

#define TD_DEFINE(name, T, WIDTH)                                                                  \
    TD_TARGET_##WIDTH static void td_##name##_##T##_##WIDTH(                                       \
        char **data, const Py_ssize_t *count, const Py_ssize_t *steps, void *numpys) {             \
        const char *a = data[0], *b = data[1];                                                     \
        char *out = data[2];                                                                       \
        const Py_ssize_t item = sizeof(T), size = *count * item;                                   \
        const Py_ssize_t first = steps[0], second = steps[1], third = steps[2];                    \
        if (size >= 32 && third == item) {                                                         \
            const int a_is_line = first == item && (a == out || TD_IS_CLEAR(a, size));             \
            const int b_is_line = second == item && (b == out || TD_IS_CLEAR(b, size));            \
            if (a_is_line && b_is_line) {                                                          \
                TD_WIDTHS_##WIDTH(T, TD_##name, TD_LINE, TD_LINE)                                  \
            } else if (a_is_line && !second && TD_IS_CLEAR(b, item)) {                             \
                const T one = *(const T *)b;                                                       \
                TD_WIDTHS_##WIDTH(T, TD_##name, TD_LINE, TD_ONE)                                   \
            } else if (b_is_line && !first && TD_IS_CLEAR(a, item)) {                              \
                const T one = *(const T *)a;                                                       \
                TD_WIDTHS_##WIDTH(T, TD_##name, TD_ONE, TD_LINE)                                   \
            }                                                                                      \
        }                                                                                          \
        if (!third && *count > 1) {                                                                \
            ((td_BinaryLoop)numpys)(data, count, steps, NULL);                                     \
            return;                                                                                \
        }                                                                                          \
        for (Py_ssize_t left = *count; left > 0; left--, a += first, b += second, out += third)    \
            *(T *)out = TD_##name(*(const T *)a, *(const T *)b);                                   \
    }

#define TD_FLOATS(X, name, WIDTH) X(name, float, WIDTH) X(name, double, WIDTH)
#define TD_ON_FLOATS(X, WIDTH)                                                                     \
    TD_FLOATS(X, add, WIDTH) TD_FLOATS(X, subtract, WIDTH)                                         \
    TD_FLOATS(X, multiply, WIDTH) TD_FLOATS(X, divide, WIDTH)
/* Unsigned, so that they wrap. AVX2 has no product and no minimum of 64 bits. */
#define TD_WRAPPING(X, name) X(name, uint32_t, 64) X(name, uint64_t, 64)
#define TD_ORDERED(X, name) X(name, int32_t, 64) X(name, int64_t, 64)
#define TD_ON_INTEGERS(X)                                                                          \
    TD_WRAPPING(X, add) TD_WRAPPING(X, subtract) TD_WRAPPING(X, multiply)                          \
    TD_ORDERED(X, minimum) TD_ORDERED(X, maximum)

TD_ON_FLOATS(TD_DEFINE, 32)
TD_ON_FLOATS(TD_DEFINE, 64)
TD_ON_INTEGERS(TD_DEFINE)

#define TD_FIND(name, T, WIDTH)                                                                    \
    if (!strcmp(ufunc, #name) && !strcmp(type, #T)) return td_##name##_##T##_##WIDTH;

/* By the names of the ufunc and of the C type. NULL if there is none for this processor. */
static td_BinaryLoop td_arithmetic(const char *ufunc, const char *type) {
    if (__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
        TD_ON_FLOATS(TD_FIND, 64)
        TD_ON_INTEGERS(TD_FIND)
    }
    if (__builtin_cpu_supports("avx2")) {
        TD_ON_FLOATS(TD_FIND, 32)
    }
    return NULL;
}

#else

static td_BinaryLoop td_arithmetic(const char *ufunc, const char *type) { return NULL; }

#endif

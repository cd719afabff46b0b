/* Inner loops that copy a line of elements, one for each element size. */
#include <numpy/npy_common.h>
#include <string.h>

/* Elements move by memcpy, since a complex64 is aligned to 4 bytes only. */
#define TD_COPY_LOOP(SIZE)                                                                    \
    static void td_copy_##SIZE(char **data, npy_intp *count, npy_intp *steps, void *unused) { \
        const char *source = data[0];                                                         \
        char *target = data[1], block[64];                                                    \
        npy_intp n = count[0], from = steps[0], to = steps[1];                                \
        if (from == SIZE && to == SIZE) {                                                     \
            memmove(target, source, n * SIZE);                                                \
        } else if (from == 0 && to == SIZE) {                                                 \
            /* By blocks, which a compiler moves with vector instructions even at -O2. */     \
            for (int i = 0; i < 64; i += SIZE) memcpy(block + i, source, SIZE);               \
            for (; n >= 64 / SIZE; n -= 64 / SIZE, target += 64) memcpy(target, block, 64);   \
            for (npy_intp i = 0; i < n; i++) memcpy(target + i * SIZE, block, SIZE);          \
        } else {                                                                              \
            for (npy_intp i = 0; i < n; i++) memcpy(target + i * to, source + i * from, SIZE); \
        }                                                                                     \
    }

TD_COPY_LOOP(1)
TD_COPY_LOOP(2)
TD_COPY_LOOP(4)
TD_COPY_LOOP(8)
TD_COPY_LOOP(16)

typedef void (*td_inner_loop)(char **, npy_intp *, npy_intp *, void *);

static inline td_inner_loop td_copy_loop(npy_intp size) {
    return size == 8 ? td_copy_8 : size == 4 ? td_copy_4 : size == 1 ? td_copy_1
         : size == 2 ? td_copy_2 : td_copy_16;
}

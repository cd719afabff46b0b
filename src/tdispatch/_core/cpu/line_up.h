/* Copies the elements of four strided axes, in C order, into one line. */
#include <Python.h>
#include <string.h>

#define TD_LINE_UP(SIZE)                                                          \
    for (Py_ssize_t i = 0; i < dims[0]; i++)                                      \
        for (Py_ssize_t j = 0; j < dims[1]; j++) {                                \
            const char *row = data + i * strides[0] + j * strides[1];             \
            for (Py_ssize_t k = rows; k; k--, row += down) {                      \
                const char *item = row;                                           \
                for (Py_ssize_t l = columns; l; l--, item += right, line += SIZE) \
                    memcpy(line, item, SIZE);                                     \
            }                                                                     \
        }

static inline void td_line_up(char *line, const char *data, Py_ssize_t itemsize,
                              const Py_ssize_t *dims, const Py_ssize_t *strides) {
    const Py_ssize_t rows = dims[2], columns = dims[3], down = strides[2], right = strides[3];
    switch (itemsize) {
        case 8: TD_LINE_UP(8) break;
        case 4: TD_LINE_UP(4) break;
        case 2: TD_LINE_UP(2) break;
        case 1: TD_LINE_UP(1) break;
        default: TD_LINE_UP(16)
    }
}

/* Running totals of many lines, as an inner loop whose items are the lines.
 *
 * The operands are (terms, totals). After the count of lines comes their length, and after the
 * steps between lines come those along them.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "../base/work.h"

typedef struct {
    td_loop function; /* NumPy's, of two inputs */
    void *data;
    Py_ssize_t itemsize;
    int goes_across; /* whether it gives the same on many lines at once */
    int sums;        /* of the C type of this size, if the total can stay in a register; else 0 */
} td_Scan;

#define TD_RUNNING_SUM(TYPE)                                                  \
    for (TYPE sum = *(TYPE *)total; count--;) {                               \
        *(TYPE *)(total += steps[0]) = sum += *(TYPE *)(terms += steps[1]);   \
    }

/* From the first total on, for so many more. */
static inline void td_scan_line(const td_Scan *scan, char *terms, char *total, Py_ssize_t count,
                                const Py_ssize_t *along) {
    Py_ssize_t steps[3] = {along[1], along[0], along[1]};
    if (scan->sums == sizeof(double)) {
        TD_RUNNING_SUM(double)
    } else if (scan->sums == sizeof(float)) {
        TD_RUNNING_SUM(float)
    } else if (count) { /* NumPy overlaps a loop's operands so too */
        char *line[3] = {total, terms + steps[1], total + steps[0]};
        scan->function(line, &count, steps, scan->data);
    }
}

static void td_scan_lines(char **data, Py_ssize_t *sizes, Py_ssize_t *steps, void *scan_) {
    const td_Scan *scan = scan_;
    const Py_ssize_t lines = sizes[0], length = sizes[1];
    const int goes_across = scan->goes_across && lines >= 8 && llabs(steps[1]) < llabs(steps[3]);
    for (Py_ssize_t i = 0; i < lines; i++) {
        char *terms = data[0] + i * steps[0], *total = data[1] + i * steps[1];
        memmove(total, terms, scan->itemsize);
        if (!goes_across) td_scan_line(scan, terms, total, length - 1, steps + 2);
    }
    for (Py_ssize_t i = 1; goes_across && i < length; i++) {
        char *totals = data[1] + i * steps[3];
        char *line[3] = {totals - steps[3], data[0] + i * steps[2], totals};
        Py_ssize_t count = lines, across[3] = {steps[1], steps[0], steps[1]};
        scan->function(line, &count, across, scan->data);
    }
}

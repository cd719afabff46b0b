"""Counting the rows that a mask selects, and moving them to or from a packed array.

A branch on each element of a mask is mispredicted half the time. So 64 elements are read as the
bits of a word, which is skipped, copied run by run, or walked from one set bit to the next. A large
mask is cut into parts, whose counts say where each one's rows lie in the packed array.
"""

cimport numpy as cnp
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from tdispatch._core.base.capi cimport lowest_bit
from tdispatch._core.base.dtypes cimport itemsizes
from tdispatch._core.tensors.strided cimport (
    InnerLoop,
    add_operand,
    add_tensor,
    copy_loop_of,
    lengthen_inner_loop,
    merge_axes,
    run_walk,
    sort_axes,
    start_walk,
)
from tdispatch._core.tensors.tensor cimport MAX_DIMS
from tdispatch._core.threads.pool cimport HOLDS_GIL, parts_for, share
from tdispatch._core.threads.sweeps cimport lie_apart

cdef extern from "mask_words.h" nogil:
    uint64_t mask_word "td_mask_word"(const char* mask, Py_ssize_t step, int count)
    int count_bits "td_count_bits"(uint64_t bits)
    Py_ssize_t count_true "td_count_true"(const char* mask, Py_ssize_t step, Py_ssize_t count)

cdef enum:
    MASK, X  # the operands of `places`

cdef enum:
    WORD = 64
    NARROW = 8  # elements. Shorter rows are moved column by column
    LONG_RUN = 12  # elements. So many pay for a call of the copying loop
    ROW_COST = 16  # of finding a row, in the pool's bytes

ctypedef void (*Stage)(Job* job, Py_ssize_t part) noexcept nogil

cdef struct Job:
    Masked* rows
    Stage stage
    Py_ssize_t joined  # how many of the mask's parts are one of the pool's
    bint is_one_line  # the mask's bytes lie side by side in the walk's order, even if x's don't
    # The rest is for moving.
    Walk* row  # over one row's axes: the source, then the target
    InnerLoop copy
    Py_ssize_t itemsize
    char* packed
    Py_ssize_t step  # from one packed row to the next
    Py_ssize_t x_step  # and from one of x's, along a stretch
    bint into_x
    bint is_narrow
    bint joins_rows  # on both sides, a run of rows is one line

cdef struct Cursor:
    # A stretch of the mask along its innermost axis.
    char* mask
    char* x
    Py_ssize_t length
    Py_ssize_t left  # of the part, after this stretch
    Py_ssize_t index[MAX_DIMS]

cdef struct Run:
    # Selected rows that follow each other in a stretch, and have yet to be moved.
    Py_ssize_t first
    Py_ssize_t size
    Py_ssize_t place  # in the packed array


cdef int count_rows(Masked* rows, Tensor x, Tensor mask, bint in_any_order) except -1:
    """Fill in `rows`. The mask has the shape of x's leading axes."""
    cdef Job job
    cdef Py_ssize_t part
    cdef double cost
    rows.size, rows.count = mask.size, 0
    if not mask.size:
        return 0
    start_walk(&rows.places, mask.ndim, mask.dims)
    add_tensor(&rows.places, mask)
    add_operand(&rows.places, x.data, mask.ndim, x.dims, x.strides)
    if in_any_order:
        sort_axes(&rows.places)
    merge_axes(&rows.places)
    if in_any_order:
        lengthen_inner_loop(&rows.places)
    rows.row_bytes = x.size // mask.size * itemsizes[x.code]
    rows.parts, rows.part_size, rows.before[0] = 1, rows.size, 0
    cost = cost_of_moving(rows, rows.size)
    if cost > HOLDS_GIL:
        rows.part_size = (rows.size - 1) // min(parts_for(cost), MOST_PARTS) + 1
        if rows.part_size > WORD:
            rows.part_size += -rows.part_size & (WORD - 1)
        rows.parts = (rows.size - 1) // rows.part_size + 1
    job.rows, job.stage = rows, count_part
    job.is_one_line = mask.step == 1 and not in_any_order
    run_job(&job, cost_of_moving(rows, 0), True)
    for part in range(rows.parts):
        rows.before[part + 1] += rows.before[part]
    rows.count = rows.before[rows.parts]
    return 0


cdef int move_rows(Masked* rows, Walk* row, Tensor x, Py_ssize_t step, bint into_x) except -1:
    """Copy between the selected rows, which have elements, and as many packed ones `step` apart.

    `row` walks the first row of the source and of the target, which don't overlap.
    """
    cdef Job job
    merge_axes(row)
    lengthen_inner_loop(row)
    job.rows, job.stage, job.row, job.step, job.into_x = rows, move_part, row, step, into_x
    job.itemsize, job.copy = itemsizes[x.code], copy_loop_of(itemsizes[x.code])
    job.packed, job.x_step = row.data[not into_x], rows.places.strides[0][X]
    job.is_narrow = row.ndim == 1 and row.dims[0] < NARROW
    if row.dims[0] == 1:
        row.strides[0][into_x], row.strides[0][not into_x] = job.x_step, step
    job.joins_rows = (
        row.ndim == 1
        and row.strides[0][into_x] * row.dims[0] == job.x_step
        and row.strides[0][not into_x] * row.dims[0] == step
    )
    return run_job(
        &job, cost_of_moving(rows, rows.count),
        not into_x or rows.parts == 1 or lie_apart(x.ndim, x.dims, x.strides, job.itemsize),
    )


cdef inline double cost_of_moving(Masked* rows, Py_ssize_t count) noexcept:
    cdef double reading = 1 if rows.places.strides[0][MASK] == 1 else ROW_COST
    return reading * rows.size + count * (ROW_COST + <double>rows.row_bytes)


cdef inline int run_job(Job* job, double cost, bint may_share) except -1:
    cdef Py_ssize_t parts = job.rows.parts
    job.joined = parts
    if cost <= HOLDS_GIL:
        run_parts(job, 0, 1)
    elif may_share and parts_for(cost) > 1:
        job.joined = 1
        share(run_parts, job, parts, cost)
    else:
        share(run_parts, job, 1, cost)
    return 0


cdef void run_parts(void* given, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
    cdef Job* job = <Job*>given
    cdef Py_ssize_t part
    for part in range(first * job.joined, end * job.joined):
        job.stage(job, part)


cdef inline void start_part(Cursor* cursor, Masked* rows, Py_ssize_t part) noexcept nogil:
    cdef Walk* places = &rows.places
    cdef Py_ssize_t rest = part * rows.part_size, size = min(rows.part_size, rows.size - rest)
    cdef int level
    cursor.mask, cursor.x = places.data[<int>MASK], places.data[<int>X]
    for level in range(places.ndim):
        cursor.index[level] = 0
        if rest:
            cursor.index[level], rest = rest % places.dims[level], rest // places.dims[level]
            shift(cursor, places, level, cursor.index[level])
    cursor.length = min(size, places.dims[0] - cursor.index[0])
    cursor.left = size - cursor.length


cdef inline bint advance(Cursor* cursor, Walk* places) noexcept nogil:
    """On to the part's next stretch, if it has one."""
    cdef int level = 0
    if not cursor.left:
        return False
    while level == 0 or cursor.index[level] == places.dims[level] - 1:
        shift(cursor, places, level, -cursor.index[level])
        cursor.index[level] = 0
        level += 1
    shift(cursor, places, level, 1)
    cursor.index[level] += 1
    cursor.length = min(cursor.left, places.dims[0])
    cursor.left -= cursor.length
    return True


cdef inline void shift(Cursor* cursor, Walk* places, int level, Py_ssize_t by) noexcept nogil:
    cursor.mask += by * places.strides[level][MASK]
    cursor.x += by * places.strides[level][X]


cdef void count_part(Job* job, Py_ssize_t part) noexcept nogil:
    cdef Cursor cursor
    cdef Walk* places = &job.rows.places
    cdef Py_ssize_t count = 0, first = part * job.rows.part_size
    if job.is_one_line:
        count = min(job.rows.part_size, job.rows.size - first)
        job.rows.before[part + 1] = count_true(places.data[<int>MASK] + first, 1, count)
        return
    start_part(&cursor, job.rows, part)
    while True:
        count += count_true(cursor.mask, places.strides[0][MASK], cursor.length)
        if not advance(&cursor, places):
            break
    job.rows.before[part + 1] = count


cdef void move_part(Job* job, Py_ssize_t part) noexcept nogil:
    cdef Cursor cursor
    cdef Walk row
    cdef Py_ssize_t done = job.rows.before[part], end = job.rows.before[part + 1]
    if not (job.is_narrow or job.joins_rows):  # running a walk changes it, so each has its own
        row.ndim, row.operands = job.row.ndim, 2
        memcpy(row.dims, job.row.dims, row.ndim * sizeof(row.dims[0]))
        memcpy(row.strides, job.row.strides, row.ndim * sizeof(row.strides[0]))
    start_part(&cursor, job.rows, part)
    while done < end:
        done = move_stretch(job, &row, &cursor, done, end)
        if not advance(&cursor, &job.rows.places):
            return


cdef inline Py_ssize_t move_stretch(
    Job* job, Walk* row, Cursor* cursor, Py_ssize_t done, Py_ssize_t end
) noexcept nogil:
    """It has the packed rows from `done` to before `end`. Returns the first that is left."""
    cdef Py_ssize_t mask_step = job.rows.places.strides[0][MASK], length = cursor.length
    cdef Py_ssize_t word, at
    cdef Run run = Run(0, 0, 0)
    cdef uint64_t bits, lowest
    cdef int found, size
    for word in range((length + WORD - 1) // WORD):
        at = word * WORD
        bits = mask_word(cursor.mask + at * mask_step, mask_step, min(length - at, WORD))
        if not bits:
            continue
        found = count_bits(bits)
        # Another thread may have changed the mask. The rows that move are those of `bits`, which
        # is read once, so this keeps them within the packed array.
        if found > end - done:
            break
        if job.is_narrow and not has_long_runs(bits, found * job.row.dims[0]):
            move_bits(job, bits, cursor.x + at * job.x_step, job.packed + done * job.step)
            done += found
            continue
        while bits:
            lowest = bits & -bits  # adding it carries through the first run, and clears that
            size = (lowest_bit(bits + lowest) if bits + lowest else WORD) - lowest_bit(bits)
            if run.first + run.size != at + lowest_bit(bits) or not run.size:
                move_run(job, row, cursor.x, &run)
                run = Run(at + lowest_bit(bits), 0, done)
            run.size, done, bits = run.size + size, done + size, bits & (bits + lowest)
    move_run(job, row, cursor.x, &run)
    return done


cdef inline bint has_long_runs(uint64_t bits, Py_ssize_t elements) noexcept nogil:
    return elements >= LONG_RUN and elements >= LONG_RUN * count_bits(bits & ~(bits << 1))


cdef inline void move_run(Job* job, Walk* row, char* x, Run* run) noexcept nogil:
    cdef bint into_x = job.into_x
    cdef Py_ssize_t* across = job.row.strides[0]
    cdef Py_ssize_t i
    cdef cnp.npy_intp count = run.size
    cdef cnp.npy_intp down[2]
    cdef char* packed = job.packed + run.place * job.step
    if not run.size:
        return
    x += run.first * job.x_step
    if job.joins_rows:
        row.data[into_x], row.data[not into_x], count = x, packed, run.size * job.row.dims[0]
        job.copy(row.data, &count, <cnp.npy_intp*>across, NULL)
    elif job.is_narrow:
        down[into_x], down[not into_x] = job.x_step, job.step
        for i in range(job.row.dims[0]):
            row.data[into_x] = x + i * across[into_x]
            row.data[not into_x] = packed + i * across[not into_x]
            job.copy(row.data, &count, down, NULL)
    else:
        for i in range(run.size):
            row.data[into_x], row.data[not into_x] = x + i * job.x_step, packed + i * job.step
            run_walk(row, job.copy, NULL)


cdef inline void move_bits(Job* job, uint64_t bits, char* x, char* packed) noexcept nogil:
    cdef Py_ssize_t* across = job.row.strides[0]
    cdef Py_ssize_t i
    for i in range(job.row.dims[0]):
        move_column(job, bits, x + i * across[job.into_x], packed + i * across[not job.into_x])


cdef inline void move_column(Job* job, uint64_t bits, char* x, char* packed) noexcept nogil:
    if job.itemsize == 8:
        move_items(bits, x, job.x_step, packed, job.step, 8, job.into_x)
    elif job.itemsize == 4:
        move_items(bits, x, job.x_step, packed, job.step, 4, job.into_x)
    elif job.itemsize == 16:
        move_items(bits, x, job.x_step, packed, job.step, 16, job.into_x)
    elif job.itemsize == 1:
        move_items(bits, x, job.x_step, packed, job.step, 1, job.into_x)
    else:
        move_items(bits, x, job.x_step, packed, job.step, 2, job.into_x)


cdef inline void move_items(
    uint64_t bits, char* x, Py_ssize_t x_step, char* packed, Py_ssize_t step, size_t itemsize,
    bint into_x,
) noexcept nogil:
    """Inlined with a constant `itemsize`, each memcpy is one move."""
    if into_x:
        while bits:
            memcpy(x + lowest_bit(bits) * x_step, packed, itemsize)
            bits, packed = bits & (bits - 1), packed + step
    else:
        while bits:
            memcpy(packed, x + lowest_bit(bits) * x_step, itemsize)
            bits, packed = bits & (bits - 1), packed + step

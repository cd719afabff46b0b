from libc.stdint cimport int64_t

from tdispatch._core.tensors.tensor cimport Tensor

cdef enum:
    INLINE_WORDS = 64

cdef struct Words:
    # A list of integers that stays on the stack while it is short.
    int64_t* items
    Py_ssize_t count, room
    int64_t inline_items[INLINE_WORDS]

cdef struct Extent:
    char* low
    char* high
    Py_ssize_t input


cdef inline void start_words(Words* words) noexcept:
    words.items, words.count, words.room = words.inline_items, 0, INLINE_WORDS


cdef int grow(Words* words, Py_ssize_t more) except -1
cdef void free_words(Words* words) noexcept
cdef bytes bytes_of(Words* words)
cdef bint are_words(Words* words, bytes stored) noexcept


cdef inline int add_word(Words* words, int64_t word) except -1:
    if words.count == words.room:
        grow(words, 1)
    words.items[words.count] = word
    words.count += 1
    return 0


cdef int add_input(Words* words, list inputs, Tensor tensor) except -1
cdef int history_of(Tensor tensor) noexcept
cdef Extent extent_of_input(Tensor tensor, Py_ssize_t position) noexcept
cdef int add_overlaps(Words* words, list inputs) except -1
cpdef list groups_of(list inputs, Py_ssize_t least)

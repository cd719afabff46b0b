cimport cython

from tdispatch._core.base.dtypes cimport Item

cdef enum:
    INLINE_ITEMS = 8
    INLINE_BYTES = 16 * INLINE_ITEMS  # a 4 x 4 matrix of float64
    REUSED_BYTES = 8 * INLINE_BYTES  # up to here, room comes in multiples of INLINE_BYTES
    LARGE = 1 << 17  # bytes. From here on, memory comes from `blocks`


@cython.final
cdef class Storage:
    cdef char* start
    cdef Py_ssize_t nbytes
    cdef Item small[INLINE_ITEMS]  # here it starts at a multiple of 16 bytes, as vector loads like
    cdef void* allocation  # what to free, if the memory is neither inline nor an owner's
    cdef object owner  # the ndarray whose memory this is, if any
    cdef void* saved  # the first of the Saved values that point into this storage
    cdef object gaps  # where the settled ones are not; see `copy_on_write`
    cdef object leaf_views  # those that were made leaves, if any; see `operators._leaf_views`
    cdef size_t version  # counts the changes to the history of the tensors on this storage
    # Off the CPU: the array that has replaced the first one, if any, and a count of the writes.
    cdef object rebound
    cdef size_t writes
    cdef size_t serial  # by which a trace knows it without holding it; 0 until one has met it
    cdef size_t born  # the count of `births` when it last became a new tensor's
    # For `vmap`. A batched tensor's storage has no memory: it only joins the tensor and its views.
    cdef object level  # of batched tensors
    cdef dict views  # weak references by address, to those that were made under a `vmap`
    cdef int guards  # positive while a derivative formula is reading this as its gradient
    cdef unsigned int edits  # counts the declared writes, from any thread
    cdef unsigned char is_block  # the owner is from `take_block`, and has room to spare
    cdef unsigned char borrowed  # the caller gave an array, not a Tensor, and may reuse it unseen
    cdef unsigned char was_number  # a running transform made it of its caller's number
    cdef unsigned char is_picked  # an unwritten copy by `x[i]`, where NumPy's integer gives a view
    cdef unsigned char is_exposed  # a user has been given an array on it
    cdef unsigned char is_taped  # a `checkpoint` has saved a value from it
    cdef unsigned char is_lent  # batched: the values are not its own, so a write copies them first
    cdef unsigned char is_uniform  # batched: known to be the same in every example
    cdef unsigned char freezes  # counts the levels that refuse a write to it; see `copied_views`


cdef size_t births

cdef Storage new_storage(Py_ssize_t nbytes, bint zeroed)

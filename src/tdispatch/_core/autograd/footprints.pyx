"""Which bytes of its storage a CPU tensor may touch, in a form that is quick to compare.

Two rows lie in ranges that don't meet. Two columns don't, but their ranges do modulo the pitch of
a row. Tensors whose ranges are apart modulo any one number share no byte, so the choice of pitches
decides only how often that can be shown. Every tensor here has elements.
"""

cimport cython
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.stdlib cimport llabs

from tdispatch._core.base.dtypes cimport itemsizes


cdef Span span_of(Tensor tensor, Py_ssize_t pitch) noexcept:
    cdef Py_ssize_t low = tensor.data - tensor.storage.start, reach = itemsizes[tensor.code]
    cdef int axis
    for axis in range(tensor.ndim):
        low += min((tensor.dims[axis] - 1) * tensor.strides[axis], 0)
        reach += (tensor.dims[axis] - 1) * (llabs(tensor.strides[axis]) % pitch)
    low %= pitch
    return Span(pitch, 0, pitch) if reach > pitch - low else Span(pitch, low, low + reach)


cdef Span extent_of(Tensor tensor) noexcept:
    return span_of(tensor, PY_SSIZE_T_MAX)


cdef void add_pitches(Footprint* footprint, Tensor part, Tensor source) noexcept:
    cdef Py_ssize_t pitch
    cdef int axis, i
    for axis in range(source.ndim):
        pitch = llabs(source.strides[axis])
        if source.dims[axis] > 1 and pitch > itemsizes[part.code] and footprint.count < PITCHES:
            for i in range(footprint.count):
                if footprint.spans[i].pitch == pitch:
                    break
            else:
                footprint.spans[footprint.count] = span_of(part, pitch)
                footprint.count += 1


cdef Footprint footprint_of(Tensor part, Tensor whole) noexcept:
    """By the pitches of the tensor that it is a part of, and then by its own."""
    cdef Footprint footprint
    footprint.count, footprint.spans[0] = 1, extent_of(part)
    add_pitches(&footprint, part, whole)
    add_pitches(&footprint, part, part)
    return footprint


cdef bint misses(Footprint* footprint, Tensor tensor) noexcept:
    """True only if the tensor has no byte in the footprint."""
    cdef Span span
    cdef int i
    for i in range(footprint.count):
        span = span_of(tensor, footprint.spans[i].pitch)
        if span.high <= footprint.spans[i].low or footprint.spans[i].high <= span.low:
            return True
    return False


cdef Footprint everywhere(Footprint* footprint) noexcept:
    """All bytes, by the same pitches."""
    cdef Footprint whole = footprint[0]
    cdef int i
    for i in range(whole.count):
        whole.spans[i].low, whole.spans[i].high = 0, whole.spans[i].pitch
    return whole


cdef void keep_clear(Footprint* around, Footprint* footprint, Tensor tensor) noexcept:
    """Narrow the spans `around` a footprint, so that they hold no byte of the tensor."""
    cdef Span span
    cdef int i
    for i in range(around.count):
        span = span_of(tensor, around.spans[i].pitch)
        if span.high <= footprint.spans[i].low:
            around.spans[i].low = max(around.spans[i].low, span.high)
        elif footprint.spans[i].high <= span.low:
            around.spans[i].high = min(around.spans[i].high, span.low)
        else:
            around.spans[i].high = 0


@cython.final
cdef class Gaps:
    """Spans of one storage that hold no byte of some tensors. A span with high <= low is unused."""

    cdef bint contain(self, Tensor tensor) noexcept:
        cdef Span span
        cdef int i
        for i in range(GAPS):
            if self.spans[i].low < self.spans[i].high:
                span = span_of(tensor, self.spans[i].pitch)
                if self.spans[i].low <= span.low and span.high <= self.spans[i].high:
                    return True
        return False

    cdef void exclude(self, Tensor tensor) noexcept:
        """Of a gap that the tensor splits, the larger side is kept."""
        cdef Span span
        cdef Span* gap
        cdef int i
        for i in range(GAPS):
            gap = &self.spans[i]
            if gap.low < gap.high:
                span = span_of(tensor, gap.pitch)
                if span.low - gap.low > gap.high - span.high:
                    gap.high = min(gap.high, span.low)
                else:
                    gap.low = max(gap.low, span.high)

    cdef void add(self, Footprint* around) noexcept:
        """They take the places of the oldest."""
        cdef int i
        for i in range(around.count):
            if around.spans[i].low < around.spans[i].high:
                self.latest = (self.latest + 1) % GAPS
                self.spans[self.latest] = around.spans[i]

"""Before a write, the saved values that it touches get copies of their own.

The others stay, so `y[i] = y[:i] @ k` keeps one y. But their list then grows with the loop, and
must not be walked at each write. A value that has outlived a write is settled, and the storage's
Gaps say where no settled value is. A write within a gap looks at the newer values alone. Any other
walks them all, on credit that each value brings by its size; when that runs out, all are copied.
"""

from tdispatch._core.autograd.footprints cimport (
    Footprint,
    Gaps,
    everywhere,
    footprint_of,
    keep_clear,
    misses,
)
from tdispatch._core.autograd.saved cimport Saved
from tdispatch._core.autograd.shared_copies cimport copies_of
from tdispatch._core.autograd.view_chains cimport root_of
from tdispatch._core.base.dtypes cimport itemsizes
from tdispatch._core.tensors.copying cimport clone
from tdispatch._core.tensors.storage cimport INLINE_BYTES
from tdispatch._core.tensors.tensor cimport alias, on_cpu

cdef enum:
    ELEMENTS_PER_LOOK = 16  # a look at one value takes as long as computing with so many elements
    FREE_LOOKS = 4


cdef inline bint is_small(Tensor tensor) noexcept:
    """Its copy takes no more memory than a view of it."""
    return tensor.size * itemsizes[tensor.code] <= INLINE_BYTES


cdef int copy_small_out(Storage storage) except -1:
    cdef Saved saved
    while storage.saved != NULL and is_small((<Saved>storage.saved).tensor):
        saved = <Saved>storage.saved
        saved.hold(clone(saved.tensor))
    return 0


cdef bint may_spare_some(Tensor target) noexcept:
    """Whether it is worth finding out which part of the target will be written."""
    cdef void* saved = target.storage.saved
    while saved != NULL and is_small((<Saved>saved).tensor):
        saved = (<Saved>saved).next
    return saved != NULL and on_cpu(target)


cdef list values_in(Storage storage, bint with_settled):
    """Newest first. Python code can run while they are copied, so the links are read once."""
    cdef list values = []
    cdef void* link = storage.saved
    while link != NULL and (with_settled or not (<Saved>link).settled):
        values.append(<Saved>link)
        link = (<Saved>link).next
    return values


cdef int move_out(list values) except -1:
    cdef Saved saved
    cdef list large = []
    for saved in values:
        if is_small(saved.tensor):
            saved.hold(clone(saved.tensor))
        else:
            large.append(saved)
    if large:
        for saved, copy in zip(large, copies_of([saved.tensor for saved in large])):
            saved.hold(<Tensor>copy)
    return 0


cdef int copy_all_out(Storage storage) except -1:
    copy_small_out(storage)
    while storage.saved != NULL:
        move_out(values_in(storage, True))
    return 0


cdef int copy_out(Tensor part, Tensor target) except -1:
    """`part` is a view of a CPU tensor, and holds all the elements that will be written."""
    cdef Storage storage = target.storage
    cdef Saved saved
    cdef list touched = [], spared = []
    if storage.gaps is None:
        storage.gaps = Gaps()
    cdef Gaps gaps = <Gaps>storage.gaps
    if part.size == 0:
        for saved in reversed(values_in(storage, False)):
            if is_small(saved.tensor):
                saved.hold(clone(saved.tensor))
            else:
                settle(saved, gaps)
        return 0
    cdef Footprint footprint = footprint_of(part, root_of(target)), around = everywhere(&footprint)
    cdef bint walks_all = not gaps.contain(part)
    cdef list values = values_in(storage, walks_all)
    for saved in values:
        if is_small(saved.tensor) or not misses(&footprint, saved.tensor):
            touched.append(saved)
        else:
            spared.append(saved)
            gaps.credit -= saved.settled
    if gaps.credit < 0:
        gaps.credit = 0
        return copy_all_out(storage)
    move_out(touched)
    for saved in reversed(spared):  # so that, after an error too, the settled ones come last
        if saved.storage is storage and not saved.settled:
            settle(saved, gaps)
        if walks_all:
            keep_clear(&around, &footprint, saved.tensor)
    if walks_all:
        gaps.add(&around)
    return 0


cdef int settle(Saved saved, Gaps gaps) except -1:
    # A view holds its base, whose history is about to lead to the node that saved it: a cycle.
    saved.tensor = alias(saved.tensor)
    gaps.exclude(saved.tensor)
    gaps.credit += FREE_LOOKS + min(saved.tensor.size // ELEMENTS_PER_LOOK, 1 << 30)
    saved.settled = True
    return 0

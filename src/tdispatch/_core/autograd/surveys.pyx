"""What a backward pass would meet, for those who must choose beforehand how to run it."""

cimport cython
from libc.stdint cimport uint64_t

from tdispatch._core.autograd.engine cimport leading_to
from tdispatch._core.autograd.graph cimport (
    BUNDLE,
    INSPECTS,
    IS_OPAQUE,
    ONE,
    RUNS_USERS,
    Leaf,
    Node,
    Output,
)
from tdispatch._core.base.dtypes cimport dtypes, itemsizes
from tdispatch._core.base.keys cimport device_of
from tdispatch._core.tensors.tensor cimport INLINE_DIMS


@cython.final
cdef class Survey:
    """Of the nodes between `roots` and `targets`, or with None of all behind `roots`.

    `hooked` names a call whose result has a user's hook, `users` one whose derivative is a user's.
    """

    cdef readonly str hooked, users
    cdef readonly uint64_t latest_users  # the place in the order of nodes of the last such call
    cdef readonly bint inspects, is_opaque
    cdef readonly double largest, total  # the bytes of one gradient, and of all
    cdef readonly Py_ssize_t numbers, arrays  # how many of those are 0-d, and how many are not
    cdef readonly list filled  # (node, Leaf, levels) for each `.grad` that backward would fill

    def __cinit__(self, list roots not None, set targets):
        cdef Node node
        cdef Leaf leaf
        cdef int habits
        cdef double nbytes
        for node in roots + list(targets or ()):
            if node is None:
                raise TypeError("expected a tensor's node")
        self.filled = []
        for node in leading_to(roots, targets) if targets else behind(roots):
            habits = node.habits()
            self.inspects |= habits & INSPECTS != 0
            self.is_opaque |= habits & IS_OPAQUE != 0
            if habits & RUNS_USERS:
                self.users, self.latest_users = node.label, max(self.latest_users, node.order)
            if node.hooks:
                self.is_opaque = True
                if len(node.hooks) > (None in node.hooks):  # see `leaves.set_guard`
                    self.hooked = node.label
            if node.kind == ONE:
                nbytes = bytes_of(node)
                self.largest, self.total = max(self.largest, nbytes), self.total + nbytes
                self.numbers += node.ndim == 0
                self.arrays += node.ndim != 0
            leaf = <Leaf>(node if type(node) is Leaf else node.retained)
            if leaf is not None and leaf.active:
                self.filled.append((node, leaf, leaf.levels or ()))


def users_calls(list roots not None, set targets not None):
    """The calls between these whose derivatives are users', in the order in which they were made.

    For each its node, those of its results, and by position the way to that of each input.
    """
    cdef Node node
    cdef set needed = leading_to(roots, targets) if targets else set()
    cdef dict results = {}
    cdef list ways, calls = []
    for node in sorted(needed, key=order_of):
        if type(node) is Output and node.edges[0] in results:
            results[node.edges[0]].append(node)
        elif node.habits() & RUNS_USERS:
            ways = []
            for position, edge in enumerate(node.edges):
                ways += [(position, way) for way in ways_from(edge, needed)]
            results[node] = [node] * (node.kind == ONE)
            calls.append((node, results[node], ways))
    return [call for call in calls if call[2]]


def order_of(Node node not None):
    return node.order


cdef list ways_from(Node edge, set needed):
    if edge not in needed:
        return []
    if edge.kind != BUNDLE:
        return [(edge,)]
    return [(edge,) + way for item in edge.edges for way in ways_from(item, needed)]


def form_of(Node node not None):
    """The shape, dtype and device of the tensor whose node this is."""
    if node.kind != ONE:
        raise TypeError("expected a tensor's node")
    return node.shape(), dtypes[node.code], device_of(node.device)


cdef set behind(list roots):
    cdef set found = set()
    cdef list stack = list(roots)
    while stack:
        node = stack.pop()
        if node is not None and node not in found:
            found.add(node)
            stack.extend((<Node>node).edges)
    return found


cdef double bytes_of(Node node) except -1:
    cdef double nbytes = itemsizes[node.code]
    cdef int axis
    for axis in range(node.ndim):
        nbytes *= <Py_ssize_t>node.details[axis] if node.ndim > INLINE_DIMS else node.dims[axis]
    return nbytes

"""The registry's lock, which Ctrl-C can't leave held and a fork waits for."""

cimport cython

import os
from _thread import RLock

cdef object lock = RLock()
if hasattr(os, "register_at_fork"):  # or a child could inherit half a change, and a held lock
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )


@cython.final
@cython.no_gc
@cython.binding(False)
cdef class locked:
    """For `with locked():` and nothing else.

    A context manager in Python can be interrupted as its `__exit__` begins. Python 3.14 can be
    between any `__enter__` and its block, and then only drops the manager. So that lets go too.
    """

    cdef bint holds

    def __enter__(self):
        if not self.holds:
            self.holds = lock.acquire()

    def __exit__(self, *_exception):
        let_go(self)

    def __dealloc__(self):
        let_go(self)


cdef int let_go(locked block) except -1:
    if block.holds:
        block.holds = False
        lock.release()
    return 0

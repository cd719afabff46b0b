"""`y = zeros(3); y[0] = x[1]` under `vmap`: y has room for one example, and gets one for each.

So y turns into a batched tensor, in place, and its views with it. That needs every way to its
memory to be known: any other would go on showing the old values. It is refused for a tensor from
outside the mapped function, which a loop would have left with the last example.
"""

from cpython.object cimport PyObject

from tdispatch._core.base import upcalls

from tdispatch._core.autograd.copy_on_write cimport copy_all_out
from tdispatch._core.autograd.gradient_fitting cimport without_base
from tdispatch._core.autograd.view_chains cimport root_of, step_of
from tdispatch._core.base.capi cimport refcount
from tdispatch._core.base.context cimport current, enter, leave
from tdispatch._core.base.observers cimport of_thread
from tdispatch._core.tensors.batched cimport (
    batched_on,
    dense_copy,
    is_at,
    new_batch_storage,
    values_of,
)
from tdispatch._core.tensors.replayed_views cimport Replay
from tdispatch._core.tensors.storage cimport Storage
from tdispatch._core.tensors.tensor cimport is_batched, on_cpu, track
from tdispatch._core.tensors.wrapping cimport is_sole_owner

WAY_OUT = "Make the target inside the function, as by tdispatch.zeros or .copy(), and return it"


cdef int give_own_examples(Tensor target, Level level, str what) except -1:
    """Give a tensor that is not batched at this level, or is lent, new values that it may write."""
    cdef Tensor root = root_of(target)
    if not is_at(root, level) and root.storage.born < level.number:
        raise level.error(
            f"{what} would write a value that follows from {{mapped}} to a tensor from outside "
            f"the function, which has no room for each example. {WAY_OUT}"
        )
    if not is_at(root, level) and values_of(root).leaf is not None:
        raise level.error(
            f"{what} would write a value that follows from {{mapped}} to a tensor that has a .grad "
            "of its own. Compute a new tensor instead, as in `w = w - step`"
        )
    copy_all_out(root.storage)
    cdef list family = family_of(root)
    if root.storage.freezes or not is_all_there_is(family):
        raise level.error(
            f"{what} would write a value that follows from {{mapped}} to memory that an array or "
            f"a detached tensor shares, which has no room for each example. {WAY_OUT}"
        )
    token = enter(current().with_grad(True))  # the history that they have must stay
    try:
        twins = twins_of(family, level, what)
    finally:
        leave(token)
    for tensor, twin in zip(family, twins):
        take_over(<Tensor>tensor, <Tensor>twin)
    return 0


cdef list family_of(Tensor root):
    """It and its live views, each after its base."""
    cdef dict family = {id(root): root}, noted = root.storage.views or {}
    cdef list chain
    cdef Tensor view
    for reference in list(noted.values()):
        view, chain = <Tensor>reference(), []
        while view is not None and view.view is not None and id(view) not in family:
            chain.append(view)
            view = <Tensor>view.view[0]
        if view is not None and id(view) in family:
            family.update([(id(view), view) for view in reversed(chain)])
    return list(family.values())


cdef bint is_all_there_is(list family) except -1:
    """Whether these tensors, and what only they hold, account for every reference to the memory."""
    cdef Tensor tensor
    cdef PyObject* storage = <PyObject*>(<Tensor>family[0]).storage
    cdef PyObject* owner = <PyObject*>(<Storage>storage).owner
    cdef Py_ssize_t others = 0 if of_thread() is None else of_thread().references_to(family[0])
    cdef Py_ssize_t owner_users = 1
    cdef set tensors = set()
    for tensor in family:
        if <PyObject*>tensor.wrapped == owner:
            owner_users += 1
        elif on_cpu(tensor) and tensor.wrapped is not None:
            if refcount(<PyObject*>tensor.wrapped) != 1:
                return False
            others += 1
        tensors.add(id(tensor))
        while type(tensor.wrapped) is Replay:
            tensor = (<Replay>tensor.wrapped).base
            tensors.add(id(tensor))
    if (<Storage>storage).borrowed or refcount(storage) != len(tensors) + others:
        return False
    return owner == <PyObject*>None or is_sole_owner(owner, owner_users)


cdef list twins_of(list family, Level level, str what):
    """For each, a batched tensor with the same values in new memory."""
    cdef Tensor tensor, values, root = <Tensor>family[0]
    cdef Storage storage = new_batch_storage(level)
    storage.born, storage.was_number = root.storage.born, root.storage.was_number
    if is_at(root, level):
        values, storage.is_uniform = <Tensor>root.wrapped, root.storage.is_uniform
    else:  # not of `root` itself, which a view holds, and which is about to change
        values = upcalls.broadcast_to(without_base(root), (level.size, *root.shape))
        storage.is_uniform = True
    cdef dict twins = {id(root): batched_on(storage, dense_copy(values))}
    for tensor in family[1:]:
        twin = twins[id(tensor)] = step_of(tensor).take(twins[id(tensor.view[0])])
        if (<Tensor>twin).storage is not storage:
            raise level.error(
                f"{what} would write a value that follows from {{mapped}} to a tensor of which "
                f"{tensor.view[1]} has made a view. Give that operator a rule, with register_vmap"
            )
    storage.views = root.storage.views
    if not is_batched(root):
        storage.rebound = root.storage  # a kernel that is running may have a pointer into it
    return list(twins.values())


cdef int take_over(Tensor tensor, Tensor twin) except -1:
    """Its shape and its place among the views stay."""
    cdef int axis
    _kept = (tensor.storage, tensor.wrapped, tensor.node)  # freeing these can run Python code
    for axis in range(tensor.ndim):
        tensor.strides[axis] = twin.strides[axis]
    tensor.keys, tensor.data, tensor.step, tensor.node = twin.keys, NULL, twin.step, None
    tensor.storage, tensor.wrapped, tensor.read_only = twin.storage, twin.wrapped, twin.read_only
    tensor.seen = tensor.storage.version
    track(tensor)
    return 0

# cython: boundscheck=False, wraparound=False
"""Derivative formulas as a kernel. A node saves what the formulas that it may need name."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport uint64_t

from tdispatch._core.base.messages import freed_error
from tdispatch.errors import AutogradError

from tdispatch._core.autograd.gc_hiding cimport forget, hide, is_plain
from tdispatch._core.autograd.graph cimport (
    INSPECTS,
    IS_OPAQUE,
    ONE,
    RUNS_USERS,
    SEVERAL,
    Node,
    Pass,
    inherit_acyclic,
    next_order,
)
from tdispatch._core.autograd.recording cimport Recorder, gradients_of, layout_of, regroup
from tdispatch._core.autograd.saved cimport Saved, save
from tdispatch._core.autograd.shared_copies cimport with_arrays_copied
from tdispatch._core.base.capi cimport (
    CYTHON_USE_FREELISTS,
    PyObject_GC_Track,
    PyObject_GC_UnTrack,
    destructor,
    enter_recursion,
    leave_recursion,
    revive,
    swap_dealloc,
    vectorcall,
)
from tdispatch._core.base.dtypes cimport UNSUPPORTED, code_of_scalar, strong
from tdispatch._core.base.keys cimport Keys, device_of
from tdispatch._core.base.observers cimport is_observed, of_thread
from tdispatch._core.calls.bind cimport as_tuple, has
from tdispatch._core.calls.dispatch cimport Operator
from tdispatch._core.kernels.python_kernel cimport as_arrays, code_as_tensor, scalars_as_tensors
from tdispatch._core.tensors.copying cimport clone
from tdispatch._core.tensors.tensor cimport Tensor, is_strided
from tdispatch._core.tensors.wrapping cimport from_any_array, scalar_tensor

cnp.import_array()

cdef enum:
    MAX_NAMES = 64
    FREELIST = 2048

cdef PyObject* spare[FREELIST]
cdef int spares = 0
# The formulas that are marked so, by id.
cdef dict passing_on = {}, selecting = {}, inspecting = {}

cpdef enum Need:
    # What a parameter of a formula stands for.
    GRAD
    GRADS  # like GRAD for several results, with None and not zeros for an unused one
    RESULT
    VALUE
    SHAPE
    DTYPE
    DEVICE


@cython.final
cdef class Formula:
    """The derivative for one argument: `fn` takes the values at `slots`, in order."""

    cdef object fn
    cdef bint arrays
    cdef bint passes_grad  # it is `unchanged`, which needs no call
    cdef int count
    cdef int slots[MAX_NAMES]
    cdef uint64_t mask

    def __cinit__(self, fn, list slots not None, bint arrays):
        if len(slots) > MAX_NAMES or not all([0 <= slot < MAX_NAMES for slot in slots]):
            raise ValueError(f"an operator's formulas name at most {MAX_NAMES} values")
        self.fn, self.arrays, self.count = fn, arrays, len(slots)
        self.passes_grad = fn is unchanged
        for i, slot in enumerate(slots):
            self.slots[i] = slot
            self.mask |= <uint64_t>1 << <int>slot


@cython.final
cdef class Formulas(Recorder):
    """`formulas` has for each argument a Formula, or None if it is not differentiable.

    `slots` lists all that they name, as (Need, argument's position).
    """

    cdef Operator op
    cdef tuple formulas
    cdef int count
    cdef Need needs[MAX_NAMES]
    cdef int positions[MAX_NAMES]
    cdef uint64_t stored  # the slots that are filled in the forward call
    cdef int result_slot
    cdef uint64_t untyped  # the arguments of type Any, which may hold arrays
    cdef bint passes_on
    cdef int habits
    cdef tuple view_slots  # for a formula that `selects`: those of the other positional arguments

    def __cinit__(
        self, Operator op not None, list formulas not None, list slots not None, bint built_in=False
    ):
        cdef Formula formula
        given = [formula for formula in formulas if formula is not None]
        self.habits = 0 if built_in else RUNS_USERS
        for formula in given:
            self.habits |= INSPECTS * (id(formula.fn) in inspecting) | IS_OPAQUE * formula.arrays
        self.passes_on = all([id(formula.fn) in passing_on for formula in given])
        if len(given) == 1 and id((<Formula>given[0]).fn) in selecting:
            others = [(VALUE, position) for position in range(1, op.positional)]
            slots = slots + [other for other in others if other not in slots]
            self.view_slots = tuple([slots.index(other) for other in others])
            (<Formula>given[0]).mask |= sum([1 << slot for slot in self.view_slots])
        if not op.name.startswith("core::"):
            for position, argument in enumerate(op.schema.arguments):
                self.untyped |= <uint64_t>(argument.type.base == "Any") << <int>position
        self.op, self.count, self.result_slot = op, len(slots), -1
        self.formulas = tuple([formula for formula in formulas])
        if len(formulas) != op.count or len(slots) > MAX_NAMES or not all(
            [0 <= position < max(op.count, 1) for _, position in slots]
            + [formula.mask < 2 ** <object>len(slots) for formula in formulas if formula]
        ):
            raise ValueError(f"these formulas do not fit {op.name}")
        for i, (need, position) in enumerate(slots):
            self.needs[i], self.positions[i] = need, position
            if need == RESULT:
                self.result_slot = i
            if need >= RESULT:
                self.stored |= <uint64_t>1 << <int>i

    cdef Node start(self, Operator op, Keys keys, PyObject** args, tuple edges):
        cdef FormulaNode node = new_node()
        cdef int position, slot
        if op is not self.op:
            raise TypeError(f"these formulas are for {self.op.name}, not {op.name}")
        node.kernel = self
        inherit_acyclic(node, edges)
        for position in range(op.count):
            if edges[position] is not None and self.formulas[position] is not None:
                node.filled |= (<Formula>self.formulas[position]).mask & self.stored
        if not node.filled:
            return node
        cdef tuple saved = PyTuple_New(self.count)
        for slot in range(self.count):
            value = None
            if has(node.filled, slot) and slot != self.result_slot:
                position = self.positions[slot]
                value = <object>args[position]
                if has(op.tensors | op.tensor_lists, position):
                    if type(value) is not Tensor:
                        value = (
                            as_indices(value) if has(op.host_indices, position)
                            else late_number(op, keys, args, value)
                            if self.needs[slot] == VALUE and costs_a_launch(keys, value)
                            else scalars_as_tensors(op, keys, args, value)
                        )
                    value = keep(value, self.needs[slot], edges[position])
                    node.holds_tensors |= self.needs[slot] == VALUE
                elif has(self.untyped, position):
                    value, node.acyclic_in = with_arrays_copied(value), 0
                elif not is_plain(value):
                    node.acyclic_in = 0
            Py_INCREF(value)
            PyTuple_SET_ITEM(saved, slot, value)
        node.saved = saved
        return node

    cdef int finish(self, Node node_, Operator _op, PyObject** _args, object outputs) except -1:
        cdef FormulaNode node = <FormulaNode>node_
        if node.kind == SEVERAL:
            node.layout = layout_of(outputs)
        if self.result_slot >= 0 and has(node.filled, self.result_slot):
            if node.kind == SEVERAL:
                node.result = keep_results(outputs, [])
            else:
                node.result = keep_result(outputs, 0)
            node.holds_tensors = True
        hide(node)
        return 0


@cython.final
@cython.no_gc
cdef class LateNumber:
    """A saved number that becomes a tensor only when a formula is given it."""

    cdef object value
    cdef int code
    cdef Keys keys


cdef inline bint costs_a_launch(Keys keys, object value) except -1:
    """Whether this is a number, and as a tensor would take a kernel beside the call's own."""
    if is_strided(keys) or code_of_scalar(value) == UNSUPPORTED:
        return False
    return device_of(keys).backend.generator is not None


cdef LateNumber late_number(Operator op, Keys keys, PyObject** args, object value):
    cdef LateNumber made = LateNumber.__new__(LateNumber)
    made.value, made.code, made.keys = value, code_as_tensor(op, args, value), keys
    return made


cdef object as_indices(object value):
    """A number among indices stays an integer, whatever the dtype of what it indexes."""
    if type(value) is tuple:
        return tuple([as_indices(item) for item in <tuple>value])
    if type(value) is Tensor or value is None:
        return value
    return scalar_tensor(value, strong(code_of_scalar(value)), 0)


cdef object keep(object value, Need need, object edge):
    if type(value) is Tensor:
        if need == VALUE:
            return save(<Tensor>value, edge)
        return value.shape if need == SHAPE else value.dtype if need == DTYPE else value.device
    if type(value) is tuple:
        edges = (None,) * len(<tuple>value) if edge is None else (<Node>edge).edges
        return tuple([keep(item, need, inner) for item, inner in zip(<tuple>value, edges)])
    return value


cdef Saved keep_result(object tensor, Py_ssize_t index):
    cdef Saved saved = save(<Tensor>tensor, None)
    saved.mark_result(index)
    return saved


cdef object keep_results(object value, list seen):
    if isinstance(value, (tuple, list)):
        enter_recursion()
        try:
            return tuple([keep_results(item, seen) for item in value])
        finally:
            leave_recursion()
    if type(value) is not Tensor:
        return value
    seen.append(value)
    return keep_result(value, len(seen) - 1)


@cython.final
cdef class FormulaNode(Node):
    cdef Formulas kernel
    cdef uint64_t filled
    cdef bint holds_tensors
    cdef object layout

    cdef int release(self) except -1:
        if self.holds_tensors:
            self.saved = self.result = None
        return 0

    cdef bint passes_on(self) noexcept:
        return self.kernel.passes_on and self.kind == ONE

    cdef bint selects(self) noexcept:
        return self.kernel.view_slots is not None

    cdef int habits(self) noexcept:
        return self.kernel.habits

    cdef Tensor part_of(self, Tensor total):
        others = [self.saved[slot] for slot in self.kernel.view_slots]
        return <Tensor?>self.kernel.op(total, *others)

    cdef int backward(self, object grad, Pass run) except -1:
        cdef tuple formulas = self.kernel.formulas
        cdef Py_ssize_t position
        for position in range(len(self.edges)):
            edge = self.edges[position]
            if edge is None or formulas[position] is None or not run.wants(edge):
                continue
            if (<Formula>formulas[position]).passes_grad and self.kind != SEVERAL:
                run.send(self, edge, grad)
            else:
                value = self.apply(<Formula>formulas[position], grad, run)
                if value is None:
                    raise AutogradError(
                        f"the derivative of {self.label} for '{self.kernel.op.names[position]}' "
                        "returned None. To declare it not differentiable, register None itself"
                    )
                run.send(self, edge, value)
        return 0

    cdef object apply(self, Formula formula, object grad, Pass run):
        cdef PyObject* stack[MAX_NAMES]
        cdef int slot, count = 0
        cdef Need need
        cdef tuple saved = self.saved
        result = self.result
        if self.holds_tensors and saved is None:
            raise freed_error(self.label)
        if formula.arrays and run.create_graph:
            raise AutogradError(
                f"the derivative of {self.label} works on arrays, so it can't be differentiated "
                "again. Write it with Tensors to use create_graph=True"
            )
        guard(grad, 1)
        try:
            while count < formula.count:
                slot = formula.slots[count]
                need = self.kernel.needs[slot]
                if need == VALUE and type(saved[slot]) is Saved and not run.create_graph:
                    value = (<Saved>saved[slot]).tensor
                    if value is None:
                        value = self.restored(saved[slot], False)
                elif need > RESULT:
                    value = self.restored(saved[slot], run.create_graph)
                elif need == RESULT:
                    value = self.restored(result, run.create_graph)
                elif self.kind == SEVERAL:
                    value = regroup(self.layout, iter(gradients_of(self, grad, need == GRAD)))
                else:
                    value = grad
                if formula.arrays and need < RESULT:
                    value = copied(value)
                Py_INCREF(value)
                stack[count] = <PyObject*>value
                count += 1
            if not formula.arrays:
                return vectorcall(formula.fn, stack, count, NULL)
            if is_observed():
                return of_thread().call(on_arrays, (formula.fn, *as_tuple(stack, count)), True)
            return formula.fn(*as_arrays(as_tuple(stack, count)))
        except AutogradError as error:
            prefix = "" if self.label in str(error) else f"in the derivative of {self.label}: "
            error.args = (f"{prefix}{error}",)
            raise
        finally:
            guard(grad, -1)
            for slot in range(count):
                Py_XDECREF(stack[slot])

    cdef object restored(self, object value, bint with_history):
        if type(value) is Saved:
            return (<Saved>value).restore(self, with_history)
        if type(value) is LateNumber:
            late = <LateNumber>value
            return scalar_tensor(late.value, late.code, late.keys)
        if type(value) is tuple and self.holds_tensors:
            enter_recursion()  # an argument of type Any may be nested to any depth
            try:
                return tuple([self.restored(item, with_history) for item in <tuple>value])
            finally:
                leave_recursion()
        return value


cdef inline FormulaNode new_node():
    global spares
    if not spares:
        return FormulaNode.__new__(FormulaNode)
    spares -= 1
    cdef FormulaNode node = <FormulaNode>revive(spare[spares])
    node.order, node.kind, node.acyclic_in = next_order(), ONE, 0
    node.filled, node.holds_tensors = 0, False
    PyObject_GC_Track(<void*>node)
    return node


cdef void free_node(PyObject* node) noexcept:
    """FormulaNode's tp_dealloc: empties a plain one and keeps it for `new_node`."""
    global spares
    forget(node)
    PyObject_GC_UnTrack(node)
    if CYTHON_USE_FREELISTS and is_ordinary(<FormulaNode>node):
        (<FormulaNode>node).saved = (<FormulaNode>node).result = (<FormulaNode>node).kernel = None
        (<FormulaNode>node).edges = ()
        if spares < FREELIST:
            spare[spares] = node
            spares += 1
            return
    free_fields(node)


cdef inline bint is_ordinary(FormulaNode node) noexcept:
    return node.hooks is None and node.retained is None and node.details is None


cdef destructor free_fields = swap_dealloc(FormulaNode, free_node)


cdef inline void guard(object grad, int change) noexcept:
    """One gradient may go to many formulas and edges, so none may write to it."""
    if type(grad) is Tensor:
        (<Tensor>grad).storage.guards += change
    else:
        guard_each(<list>grad, change)


cdef void guard_each(list grads, int change) noexcept:
    for grad in grads:
        if grad is not None:
            (<Tensor>grad).storage.guards += change


def on_arrays(fn, *values):
    """A formula that takes arrays, from tensors to tensors, so that it can be one step."""
    return as_tensors(fn(*as_arrays(values)))


cdef object as_tensors(object value):
    if isinstance(value, (tuple, list)):
        return [as_tensors(item) for item in value]
    if isinstance(value, cnp.generic) and code_of_scalar(value) != UNSUPPORTED:
        return scalar_tensor(value, code_of_scalar(value), 0)
    tensor = None if type(value) is Tensor else from_any_array(value)
    return value if tensor is None else tensor


cdef object copied(object value):
    if type(value) is tuple:
        return tuple([copied(item) for item in <tuple>value])
    return None if value is None else clone(<Tensor>value)


def passes_on(formula):
    """Marks a formula that only hands its gradient on, whole or in parts, and saves no values.

    It may get a gradient that is more precise than its result: a running sum is not rounded for it.
    """
    passing_on[id(formula)] = formula
    return formula


def selects(formula):
    """Marks the formula of a view, whose gradient belongs in the same view of its base's.

    The engine may add it there directly, and so spares a tensor of the view's size. The operator's
    keyword-only arguments, such as `copy`, must have no say in which elements it selects.
    """
    selecting[id(formula)] = formula
    return passes_on(formula)


def inspects(formula):
    """Marks a formula that refuses some gradients by their values. Forward mode has to know."""
    inspecting[id(formula)] = formula
    return formula


@passes_on
def unchanged(grad):
    """The formula of an argument that passes its gradient on as it is."""
    return grad

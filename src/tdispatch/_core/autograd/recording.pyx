"""Kernels for the Autograd key: make a node, redispatch, and give the outputs their history."""

cimport cython
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM

from tdispatch._core.base import upcalls
from tdispatch.errors import AutogradError

from tdispatch._core.autograd.graph cimport SEVERAL, Pass, new_output, set_history
from tdispatch._core.autograd.view_history cimport check_write, edge_of, node_of, record_write
from tdispatch._core.base.capi cimport enter_recursion, leave_recursion
from tdispatch._core.base.dtypes cimport is_inexact
from tdispatch._core.base.keys cimport AUTOGRAD
from tdispatch._core.calls.bind cimport as_tuple, flatten, has, pack_results, tensors_among
from tdispatch._core.calls.dispatch cimport KernelFunction, Row, entered_row, run_in
from tdispatch._core.tensors.copying cimport clone
from tdispatch._core.tensors.tensor cimport Tensor, alias, is_tensor, requires_grad
from tdispatch._core.tensors.wrapping cimport is_exclusive

cdef set NONE = set()


cdef class Recorder(Kernel):
    """What every autograd kernel shares. A subclass says which node a call gets."""

    def __cinit__(self):
        self.function = <KernelFunction>record

    cdef Node start(self, Operator op, Keys keys, PyObject** args, tuple edges):
        """Make the node, before the call can write to its arguments."""
        raise NotImplementedError

    cdef int finish(self, Node node, Operator op, PyObject** args, object outputs) except -1:
        """`outputs` are the results and then any other written arguments; alone if only one."""
        return 0


cdef tuple edges_of(Operator op, PyObject** args):
    """One edge for each argument. None if no argument requires grad."""
    cdef tuple edges = PyTuple_New(op.count)
    cdef bint any_edge = False
    cdef int position
    for position in range(op.count):
        edge = None
        if has(op.tensors, position) and is_tensor(args[position]):
            edge = node_of(<Tensor>args[position])
        elif has(op.tensor_lists, position):
            edge = edge_of(<object>args[position])
        any_edge |= edge is not None
        Py_INCREF(edge)
        PyTuple_SET_ITEM(edges, position, edge)
    return edges if any_edge else None


cdef object record(Recorder self, Operator op, Keys keys, PyObject** args):
    cdef Row row = entered_row()
    cdef tuple edges = edges_of(op, args)
    if edges is None:
        return run_in(row, op, keys & ~AUTOGRAD, args)
    if op.written or not op.returns_tensor:
        return record_any(self, row, op, keys, args, edges)
    cdef Node node = self.start(op, keys, args, edges)
    node.edges, node.label = edges, op.name
    cdef Tensor result = <Tensor?>run_in(row, op, keys & ~AUTOGRAD, args)
    if is_inexact(result.code):
        if result.view is not None and not op.returns_fresh_tensor:
            result.seen = result.storage.version
        elif result.node is not None or not is_exclusive(result):
            result = clone(result)
        set_history(result, node)
        self.finish(node, op, args, result)
    return result


cdef int check_writes(Operator op, PyObject** args, list tensors) except -1:
    cdef Tensor tensor
    for tensor in tensors:
        arguments = None if tensor.storage.leaf_views is None else as_tuple(args, op.count)
        check_write(op.name, tensor, arguments)
    return 0


cdef list results_of(Operator op, object returned):
    if len(op.sources) == 1:
        return [returned]
    return list(returned) if op.sources else []


cdef object record_any(
    Recorder self, Row row, Operator op, Keys keys, PyObject** args, tuple edges
):
    """The general case: several results, lists, views and writes."""
    cdef list outputs, views = [], written = tensors_among(args, op.written)
    cdef int position
    check_writes(op, args, written)
    cdef Node unknown, node = self.start(op, keys, args, edges)
    node.edges, node.label = edges, op.name
    try:
        outputs = results_of(op, run_in(row, op, keys & ~AUTOGRAD, args))
    except (KeyboardInterrupt, FloatingPointError, Warning):  # these can come after the write
        for tensor in written:
            if is_inexact((<Tensor>tensor).code):
                unknown = Raising(half_written)
                unknown.label, unknown.edges = op.name, edges
                record_write(<Tensor>tensor, unknown)
        raise
    for position in range(len(op.sources)):
        if op.sources[position] >= 0:
            views += [t for t in flatten(outputs[position], []) if (<Tensor>t).view is not None]
    for position in range(op.count):
        if has(op.written, position) and position not in op.sources:
            outputs.append(<object>args[position])
    attach(node, outputs, written, views)
    self.finish(node, op, args, outputs[0] if len(outputs) == 1 else tuple(outputs))
    return pack_results(op, outputs[:len(op.sources)])


def half_written(label):
    return (
        f"{label} was stopped by an exception when it may already have written its target, so "
        "that tensor's history is unknown. Compute it anew"
    )


cdef inline bint is_among(Tensor tensor, list tensors) noexcept:
    for other in tensors:
        if other is tensor:
            return True
    return False


cdef int make_private(list values, set spared) except -1:
    """Replace each tensor that someone else can reach, such as an input, by a copy.

    Its history would otherwise overwrite theirs, and a write to either would change both.
    """
    cdef Py_ssize_t i
    cdef Tensor tensor
    for i in range(len(values)):
        value, values[i] = values[i], None
        if type(value) is Tensor and not (spared and id(value) in spared):
            tensor, value = <Tensor>value, None
            if is_inexact(tensor.code) and (tensor.node is not None or not is_exclusive(tensor)):
                tensor = clone(tensor)
            value, tensor = tensor, None
        elif type(value) is list:
            value = list(<list>value)
            enter_recursion()  # a result of type Any may be a list that contains itself
            try:
                make_private(<list>value, spared)
            finally:
                leave_recursion()
        values[i] = value
    return 0


cdef object attach(Node node, list outputs, list written, list views):
    """Give `outputs` their history. Those that are neither written nor views may be replaced."""
    cdef Tensor tensor
    cdef Node edge = node
    cdef Py_ssize_t index
    make_private(outputs, {id(other) for other in written + views} if written or views else NONE)
    cdef list flat = flatten(outputs, [])
    if len(outputs) != 1 or type(outputs[0]) is not Tensor:
        node.kind = SEVERAL
        node.details = tuple([
            (tensor.shape, tensor.dtype, tensor.device) if is_inexact(tensor.code) else None
            for tensor in flat
        ])
    for index, tensor in enumerate(flat):
        if not is_inexact(tensor.code):
            continue
        if node.kind == SEVERAL:
            edge = new_output(node, index)
        if is_among(tensor, written):
            record_write(tensor, edge)
        else:
            set_history(tensor, edge)
            tensor.seen = tensor.storage.version


cdef object layout_of(object outputs):
    """The nesting of some outputs, with True for each tensor and None for anything else."""
    if not isinstance(outputs, (tuple, list)):
        return True if type(outputs) is Tensor else None
    enter_recursion()
    try:
        return tuple([layout_of(item) for item in outputs])
    finally:
        leave_recursion()


cdef object regroup(object layout, object flat):
    """Nest the items of the iterator `flat` as `layout_of` said."""
    if type(layout) is tuple:
        return tuple([regroup(item, flat) for item in <tuple>layout])
    return None if layout is None else next(flat)


cdef object gradients_of(Node node, object grad, bint fill):
    """One gradient for each result tensor. With `fill`, zeros for one that backward never met."""
    if node.kind != SEVERAL:
        return [grad]
    return [
        upcalls.zeros(spec[0], dtype=spec[1], device=upcalls.gradient_device(spec[2]))
        if fill and value is None and spec is not None else value
        for value, spec in zip(grad, node.details)
    ]


@cython.final
cdef class Raising(Node):
    """Stands where a gradient is unknown."""

    cdef object reason

    def __cinit__(self, reason=None):
        self.reason = reason

    cdef int backward(self, object _grad, Pass _run) except -1:
        raise AutogradError(self.reason(self.label))


def raising_node(str label not None, reason, tuple edges not None):
    """A node that raises `AutogradError(reason(label))` if backward needs what is behind it."""
    cdef Node node = Raising(reason)
    node.label = label
    node.edges = tuple([<Node?>edge for edge in edges])
    return node


@cython.final
cdef class Fallback(Recorder):
    """For an operator with no derivative: the call works, and backward through it raises."""

    cdef object reason

    def __cinit__(self, reason):
        self.reason = reason

    cdef Node start(self, Operator _op, Keys _keys, PyObject** _args, tuple _edges):
        return Raising(self.reason)


@cython.final
cdef class NotDifferentiable(Kernel):
    """What a fallthrough at the Autograd key means: the outputs are constants."""

    def __cinit__(self):
        self.function = <KernelFunction>run_constant


cdef object run_constant(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Row row = entered_row()
    cdef Node constant
    cdef list overwritten = [
        tensor for tensor in tensors_among(args, op.written) if requires_grad(<Tensor>tensor)
    ] if op.written else []
    check_writes(op, args, overwritten)
    returned = run_in(row, op, keys & ~AUTOGRAD, args)
    if op.returns_fresh_tensor and not op.written:
        return without_history(returned)
    for tensor in overwritten:
        constant = Node.__new__(Node)
        constant.label = op.name
        record_write(<Tensor>tensor, constant)
    return pack_results(op, [
        value if source >= 0 and has(op.written, source) else without_history(value)
        for source, value in zip(op.sources, results_of(op, returned))
    ])


cdef object without_history(object value):
    if type(value) is list:
        enter_recursion()
        try:
            return [without_history(item) for item in <list>value]
        finally:
            leave_recursion()
    if type(value) is Tensor and requires_grad(<Tensor>value):
        return alias(<Tensor>value)
    return value

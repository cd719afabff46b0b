"""Nodes whose backward is a Python function: what `Function` and `register_autograd` stand on."""

cimport cython
from cpython.object cimport PyObject

from tdispatch.errors import AutogradError

from tdispatch._core.autograd.gradient_fitting cimport private_copy
from tdispatch._core.autograd.graph cimport IS_OPAQUE, RUNS_USERS, Node, Pass, set_history
from tdispatch._core.autograd.recording cimport Recorder, attach, gradients_of, layout_of, regroup
from tdispatch._core.autograd.saved cimport Saved, save
from tdispatch._core.base.keys cimport Keys
from tdispatch._core.calls.bind cimport flatten, has
from tdispatch._core.calls.dispatch cimport Kernel, KernelFunction, Operator
from tdispatch._core.kernels.python_kernel cimport scalars_as_tensors
from tdispatch._core.tensors.copying cimport clone
from tdispatch._core.tensors.tensor cimport Tensor, requires_grad


@cython.binding(False)
cdef class CallbackNode(Node):
    """A subclass gives `_backward(grads, wanted, create_graph)` and `_release()`.

    `_backward` gets the gradients nested as the outputs were, and returns one for each edge.
    """

    def __cinit__(self):
        self._materialize = True

    cpdef _connect(self, str label, tuple edges):
        """Called once, before any tensor refers to this node."""
        cdef Node edge
        cdef bint is_sound = label is not None and not self.edges
        for edge in edges:
            is_sound &= edge is None or edge.order < self.order
        if not is_sound:
            raise ValueError("a node is connected once, and only to older nodes")
        self.label, self.edges = label, edges

    @property
    def _edges(self):
        return self.edges

    cpdef _attach(self, list outputs, written):
        """Give `outputs` their history. Those that are not `written` may be replaced by copies."""
        attach(self, outputs, [<Tensor?>tensor for tensor in written if tensor is not None], [])
        self.layout = layout_of(outputs)

    cdef int habits(self) noexcept:
        return RUNS_USERS | IS_OPAQUE

    cdef int backward(self, object grad, Pass run) except -1:
        # The callback may keep or change what it is given.
        grads = [
            None if value is None else private_copy(<Tensor>value)
            for value in gradients_of(self, grad, self._materialize)
        ]
        wanted = [run.wants(edge) for edge in self.edges]
        values = self._backward(regroup(self.layout, iter(grads)), wanted, run.create_graph)
        for edge, value in zip(self.edges, values):
            if value is not None and run.wants(edge):
                run.send(self, edge, value)
        return 0

    cdef int release(self) except -1:
        self._release()
        return 0


@cython.final
cdef class Callbacks(Recorder):
    """`make_node()` gives a CallbackNode, whose `_setup(arguments, outputs)` follows the call.

    Arguments reach it with the values and the histories that they had before the call.
    """

    cdef object make_node

    def __cinit__(self, make_node):
        self.make_node = make_node

    cdef Node start(self, Operator op, Keys keys, PyObject** args, tuple _edges):
        cdef CallbackNode node = <CallbackNode?>self.make_node()
        cdef int position
        cdef list arguments = []
        for position in range(op.count):
            value = <object>args[position]
            if has(op.tensors | op.tensor_lists, position):
                value = scalars_as_tensors(op, keys, args, value)
                if op.written:  # any argument may share memory with a written one
                    value = before_write(value)
            arguments.append(value)
        node.layout = arguments  # until `finish`
        return node

    cdef int finish(self, Node node_, Operator op, PyObject** _args, object outputs) except -1:
        cdef CallbackNode node = <CallbackNode>node_
        arguments = [
            as_it_was(value) if has(op.tensors | op.tensor_lists, position) else value
            for position, value in enumerate(node.layout)
        ]
        cdef Py_ssize_t count = len(op.sources) + sum([
            has(op.written, position) and position not in op.sources for position in range(op.count)
        ])
        node.layout = layout_of([outputs] if count == 1 else outputs)
        node._setup(arguments, outputs)
        return 0


cdef object before_write(object value):
    if type(value) is tuple:
        return tuple([before_write(item) for item in <tuple>value])
    return value if value is None else save(<Tensor>value, (<Tensor>value).node)


cdef object as_it_was(object value):
    if type(value) is tuple:
        return [as_it_was(item) for item in <tuple>value]
    return (<Saved>value).restore(None, True) if type(value) is Saved else value


@cython.final
cdef class RefusingHidden(Kernel):
    """Goes before an autograd kernel whose operator has arguments of type `Any`, at `positions`."""

    cdef Kernel inner
    cdef tuple positions

    def __cinit__(self, Kernel inner not None, tuple positions not None):
        self.function = <KernelFunction>run_refusing_hidden
        self.inner, self.positions = inner, positions


cdef object run_refusing_hidden(RefusingHidden self, Operator op, Keys keys, PyObject** args):
    cdef int position
    for position in range(op.count):
        if position in self.positions and hides_gradient(<object>args[position]):
            raise AutogradError(
                f"{op.name} got a tensor that requires grad in '{op.names[position]}', which is "
                "not a Tensor argument, so its gradient would be lost. Declare it as one, or "
                "pass .detach()"
            )
    return self.inner.function(self.inner, op, keys, args)


cdef bint hides_gradient(object value) except -1:
    tensors = flatten(list(value.values()) if isinstance(value, dict) else value, [])
    return any([requires_grad(<Tensor>tensor) for tensor in tensors])


def save_input(Tensor tensor not None, Node edge):
    """Keep a value safe from later writes. Under `create_graph` its gradient goes to `edge`."""
    return save(tensor, edge)


def restore(Saved saved not None, Node owner not None, bint with_history):
    return saved.restore(owner, with_history)


def with_history(Tensor tensor not None, Node node not None):
    """A copy of `tensor` whose gradient goes to `node`, a new node."""
    tensor = clone(tensor)
    set_history(tensor, node)
    return tensor

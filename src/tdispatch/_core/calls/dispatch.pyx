# cython: embedsignature=True, embedsignature.format=clinic
"""The call: bind, extract the keys, look up, run."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from tdispatch._core.base.messages import binding_error, two_devices_error
from tdispatch.errors import RegistrationError

from tdispatch._core.base.capi cimport (
    PyVectorcall_NARGS,
    enable_vectorcall,
    is_tuple,
    items_of,
    likely,
    list_item,
    lowest_bit,
    raise_pending,
    size_of,
    steal,
    tuple_items,
    unlikely,
)
from tdispatch._core.base.context cimport State, current
from tdispatch._core.base.dtypes cimport is_inexact
from tdispatch._core.base.keys cimport (
    BACKEND,
    BATCHED,
    DEVICE_BITS,
    LAYER_BITS,
    ROW_SHIFT,
    TAPED,
    TRACKED,
    Device,
    KeySet,
    device_of,
    keys_from,
    mixes_with_cpu,
    new_keyset,
)
from tdispatch._core.base.observers cimport listener_is_here, observers, of_thread
from tdispatch._core.calls.bind cimport (
    Binding,
    Signature,
    as_tuple,
    bind,
    explain,
    has,
    unbind,
)
from tdispatch._core.calls.refusals cimport note_error
from tdispatch._core.tensors.blocks cimport free_blocks
from tdispatch._core.tensors.tensor cimport Tensor, is_tensor, keys_of

ctypedef PyObject* (*Unchecked)(Kernel, Operator, Keys, PyObject**) noexcept

cdef PyObject* latest_row  # borrowed, and so valid only as an entry's function begins

cdef struct Seen:
    Keys by_any
    Keys by_all

cdef struct Placed:
    PyObject* tensor
    int position


cdef object run_nothing(Kernel _kernel, Operator op, Keys _keys, PyObject** _args):
    raise TypeError(f"{op.name}: this kernel has no function")


cdef class Kernel:
    """A function with the table's signature. A subclass adds the data that it needs."""

    def __cinit__(self):
        self.function = run_nothing


@cython.final
@cython.no_gc_clear  # the entries borrow from `kernels`
cdef class Row:
    """An operator's table for one backend: each layer that does not fall through, then its own.

    `built_in` are those among the kernels that a built-in registered for itself.
    """

    def __cinit__(
        self, list layers not None, Kernel backend not None, built_in=(), Treatment treatment=USERS
    ):
        cdef Py_ssize_t i
        cdef Keys key
        cdef Kernel kernel
        steps = [*layers, (BACKEND, backend)]
        self.kernels, self.treatment = tuple([step[1] for step in steps]), treatment
        self.entries = <Entry*>PyMem_Malloc(len(steps) * sizeof(Entry))
        if self.entries == NULL:
            raise MemoryError
        for i, (key, kernel) in enumerate(steps):
            self.entries[i] = Entry(
                key, keys_from(key), kernel.function, <PyObject*>kernel, kernel in built_in
            )

    def __dealloc__(self):
        PyMem_Free(self.entries)


cdef inline void see(Seen* seen, PyObject* value) noexcept:
    cdef Keys keys
    if likely(is_tensor(value)):
        keys = keys_of(<Tensor>value)
        seen.by_any |= keys
        seen.by_all &= keys


cdef void see_all(Seen* seen, PyObject* value) noexcept:
    cdef Py_ssize_t i
    for i in range(size_of(value) if is_tuple(value) else 0):
        if is_tuple(items_of(value)[i]):
            see_all(seen, items_of(value)[i])
        else:
            see(seen, items_of(value)[i])


cdef Seen see_lists(Seen seen, uint64_t mask, PyObject** args) noexcept:
    while mask:
        see_all(&seen, args[lowest_bit(mask)])
        mask &= mask - 1
    return seen


cdef inline Keys extract(Operator op, PyObject** args) except 0:
    """The keys that bound arguments bring. Every kind of call comes through here."""
    cdef Seen seen = Seen(0, ~<Keys>0)
    cdef uint64_t mask = op.tensors
    while mask:
        see(&seen, args[lowest_bit(mask)])
        mask &= mask - 1
    if unlikely(op.tensor_lists != 0):
        seen = see_lists(seen, op.tensor_lists, args)
    if unlikely(not seen.by_any):
        if op.device_argument >= 0 and args[op.device_argument] != <PyObject*>None:
            return (<Device>args[op.device_argument]).keys
        return BACKEND
    if unlikely((seen.by_any ^ seen.by_all) & DEVICE_BITS != 0):
        check_devices(op, args)
    return seen.by_any | BACKEND


cdef Keys extract_keys(Operator op, PyObject** args) except 0:
    return extract(op, args)


cdef int check_devices(Operator op, PyObject** args) except -1:
    """Refuse two devices. The CPU is number 0, so what is let through changes no call's keys."""
    cdef Placed first = Placed(NULL, 0)
    cdef bint mixes = False
    cdef int position
    for position in range(op.count):
        if has(op.tensors | op.tensor_lists, position):
            mixes |= any_mixes(args[position])
    for position in range(op.count):
        if has(op.tensors | op.tensor_lists, position):
            check_device(op, position, args[position], mixes, &first)
    return 0


cdef bint any_mixes(PyObject* value) noexcept:
    cdef Py_ssize_t i
    for i in range(size_of(value) if is_tuple(value) else 0):
        if any_mixes(items_of(value)[i]):
            return True
    return is_tensor(value) and mixes_with_cpu((<Tensor>value).keys)


cdef int check_device(
    Operator op, int position, PyObject* value, bint mixes, Placed* first
) except -1:
    cdef Py_ssize_t i
    for i in range(size_of(value) if is_tuple(value) else 0):
        check_device(op, position, items_of(value)[i], mixes, first)
    if not is_tensor(value):
        return 0
    cdef Tensor tensor = <Tensor>value
    if not tensor.keys & DEVICE_BITS and not has(op.written, position):
        if mixes or not tensor.keys & BACKEND:
            return 0
        if has(op.host_indices, position) and not is_inexact(tensor.code):
            return 0
    if first.tensor == NULL:
        first[0] = Placed(value, position)
    elif (tensor.keys ^ (<Tensor>first.tensor).keys) & DEVICE_BITS:
        raise two_devices_error(
            op.name, op.names[first.position], (<Tensor>first.tensor).device, op.names[position],
            tensor.device,
        )
    return 0


cdef inline object look_up(Operator op, Keys keys, PyObject** args):
    """Run the kernel of the highest key."""
    cdef PyObject* rows = <PyObject*>op.rows
    cdef Row row  # holding it keeps its kernels alive, whatever is registered or closed meanwhile
    cdef Py_ssize_t number = keys >> ROW_SHIFT
    if likely(number < size_of(rows)) and likely(list_item(rows, number) != <PyObject*>None):
        row = <Row>list_item(rows, number)
    else:
        row = compute_row(op, keys)
    return enter_row(row, op, keys, args)


cdef inline object enter_row(Row row, Operator op, Keys keys, PyObject** args):
    global latest_row
    cdef Entry* entry = row.entries
    while not keys & entry.key:
        entry += 1
    if unlikely(observers) and listener_is_here():
        return enter_observed(row, entry, op, keys & entry.kept, args)
    latest_row = <PyObject*>row
    # Not in a `try`, which would cost every call that succeeds.
    cdef PyObject* result = (<Unchecked>entry.function)(
        <Kernel>entry.kernel, op, keys & entry.kept, args
    )
    if unlikely(result == NULL):
        return raise_from(entry, op, args)
    return steal(result)


cdef object enter_observed(Row row, Entry* entry, Operator op, Keys keys, PyObject** args):
    global latest_row
    try:
        if entry.key == BACKEND:
            latest_row = <PyObject*>row
            return of_thread().run(<object>entry.kernel, op, keys, args, entry.built_in)
        of_thread().pass_layer(op, keys, entry.key, entry.built_in)
        latest_row = <PyObject*>row
        return entry.function(<Kernel>entry.kernel, op, keys, args)
    except (TypeError, ValueError) as error:
        note_error(error, op, as_tuple(args, op.count), entry.built_in)
        raise


cdef object raise_from(Entry* entry, Operator op, PyObject** args):
    """But if NumPy ran out of memory in a built-in, that can try again without our spare blocks."""
    try:
        raise_pending()
    except MemoryError:
        if not (free_blocks() and entry.key == BACKEND and entry.built_in and not op.written):
            raise
    except (TypeError, ValueError) as error:
        note_error(error, op, as_tuple(args, op.count), entry.built_in)
        raise
    # The keys are found anew, since to hold them across its kernel would cost every call.
    return entry.function(<Kernel>entry.kernel, op, extract_keys(op, args) & entry.kept, args)


cdef Row entered_row():
    return <Row>latest_row


cdef object run_in(Row row, Operator op, Keys keys, PyObject** args):
    return enter_row(row, op, keys, args)


cdef Row compute_row(Operator op, Keys keys):
    return <Row?>op._compute_row(device_of(keys), keys & (BATCHED | TAPED))


cdef object run(Operator op, Keys keys, PyObject** args):
    return look_up(op, keys, args)


cdef inline Keys keys_of_call(Operator op, PyObject** args) except 0:
    """The arguments' keys, with those that the context includes and without those it excludes."""
    cdef Keys keys = extract(op, args)
    cdef State state = current()
    return (keys | state.added) & state.allowed


cdef object call_bound(Operator op, PyObject** args):
    return look_up(op, keys_of_call(op, args), args)


cdef inline object dispatch(Operator op, Binding* binding):
    if unlikely(binding.converted != 0) or unlikely(op._gives_tuple):
        return dispatch_and_tidy(op, binding)
    return look_up(op, keys_of_call(op, binding.stack), binding.stack)


cdef object dispatch_and_tidy(Operator op, Binding* binding):
    try:
        result = run(op, keys_of_call(op, binding.stack), binding.stack)
    finally:
        unbind(binding)
    return tuple(result) if op._gives_tuple else result


cdef inline int bind_or_raise(
    Operator op, PyObject** args, Py_ssize_t count, PyObject* keywords, int positional,
    Binding* binding,
) except -1:
    if not bind(op, args, count, keywords, positional, binding):
        raise binding_error(op.name, [(op.schema, explain(op, binding, count))])
    return 0


cdef tuple bind_python(Operator op, tuple args, dict kwargs, Binding* binding):
    """Returns what the binding borrows from."""
    cdef tuple values = args + tuple(kwargs.values()), names = tuple(kwargs)
    bind_or_raise(op, tuple_items(values), len(args), <PyObject*>names, op.positional, binding)
    return values


cdef object operator_entry(Operator op, PyObject** args, size_t flagged_count, PyObject* keywords):
    cdef Binding binding
    bind_or_raise(op, args, PyVectorcall_NARGS(flagged_count), keywords, op.positional, &binding)
    return dispatch(op, &binding)


@cython.binding(False)
cdef class Operator(Signature):
    """One overload: a schema and its table. `library` subclasses it, and computes the rows."""

    def __cinit__(self, _schema):
        self.entry_point = <vectorcallfunc>operator_entry
        self.rows = []

    def call_boxed(self, arguments):
        """Call with all the arguments in one sequence, in schema order."""
        cdef Binding binding
        if not isinstance(arguments, (list, tuple)):
            raise TypeError(
                f"{self.name}.call_boxed expects a list of arguments, "
                f"got {type(arguments).__name__}"
            )
        cdef tuple values = tuple(arguments)
        if len(values) != self.count:
            reason = f"expects all {self.count} arguments in a boxed call, got {len(values)}"
            raise binding_error(self.name, [(self.schema, reason)])
        bind_or_raise(self, tuple_items(values), self.count, NULL, self.count, &binding)
        return dispatch(self, &binding)

    def redispatch(self, keyset, /, *args, **kwargs):
        """Go on with the layers in `keyset`, whatever the context includes or excludes.

        The backend is that of the arguments, so no kernel meets another backend's memory.
        """
        cdef Binding binding
        cdef Keys keys
        if type(keyset) is not KeySet:
            raise TypeError(
                f"{self.name}.redispatch expects a KeySet first, got {type(keyset).__name__}. "
                "A kernel that is registered with_keyset=True gets one"
            )
        _values = bind_python(self, args, kwargs, &binding)
        try:
            keys = extract_keys(self, binding.stack) & ~LAYER_BITS | current().added & TAPED
            return run(self, keys | (<KeySet>keyset).keys & (LAYER_BITS | TRACKED), binding.stack)
        finally:
            unbind(&binding)

    def _bind(self, tuple args not None, dict kwargs not None):
        """The arguments as a kernel would get them, and the keys of that call. Runs nothing."""
        cdef Binding binding
        _values = bind_python(self, args, kwargs, &binding)
        try:
            keyset = new_keyset(keys_of_call(self, binding.stack))
            return as_tuple(binding.stack, self.count), keyset
        finally:
            unbind(&binding)

    def _set_row(self, Device device not None, Row row not None, Keys variant=0):
        cdef Py_ssize_t number = (device.keys | variant & (BATCHED | TAPED)) >> ROW_SHIFT
        self.rows.extend([None] * (number + 1 - len(self.rows)))
        self.rows[number] = row

    def _drop_rows(self):
        self.rows = []


cdef object call_packet(
    Packet packet, PyObject** args, Py_ssize_t count, PyObject* keywords, bint by_position
):
    """Call the first overload that binds. `by_position` lets keyword-only arguments come so."""
    cdef Binding binding
    if unlikely(size_of(<PyObject*>packet.overloads) == 0):
        return try_overloads(packet, 0, args, count, keywords, by_position)
    cdef Operator op = <Operator>items_of(<PyObject*>packet.overloads)[0]
    if likely(bind_overload(op, args, count, keywords, by_position, &binding)):
        return dispatch(op, &binding)
    return try_overloads(packet, 1, args, count, keywords, by_position)


cdef object try_overloads(
    Packet packet, int first, PyObject** args, Py_ssize_t count, PyObject* keywords,
    bint by_position,
):
    cdef Binding binding
    cdef tuple overloads = packet.overloads
    cdef Py_ssize_t i
    for i in range(first, len(overloads)):
        op = overloads[i]
        if bind_overload(<Operator>op, args, count, keywords, by_position, &binding):
            return dispatch(<Operator>op, &binding)
    return fail_or_load(packet, args, count, keywords, by_position)


cdef inline bint bind_overload(
    Operator op, PyObject** args, Py_ssize_t count, PyObject* keywords, bint by_position,
    Binding* binding,
) except -1:
    cdef int positional = op.count if by_position and not op.written else op.positional
    return bind(op, args, count, keywords, positional, binding)


cdef object fail_or_load(
    Packet packet, PyObject** args, Py_ssize_t count, PyObject* keywords, bint by_position
):
    """Nothing bound. Try again with any overloads that were declared lazily, and note why not."""
    cdef Binding binding
    cdef Operator op
    cdef list attempts = []
    packet._load()
    for op in packet.overloads:
        if bind_overload(op, args, count, keywords, by_position, &binding):
            return dispatch(op, &binding)
        attempts.append((op.schema, explain(op, &binding, count)))
    if not attempts:
        raise RegistrationError(f"{packet.name} is not defined: its library was closed")
    if keywords != NULL and any([op.written for op in packet.overloads]):
        named = dict(zip(<tuple>keywords, as_tuple(args + count, len(<tuple>keywords))))
        if named.pop("out", packet) is None:  # as in NumPy, the same as no `out`
            return packet(*as_tuple(args, count), **named)
    raise binding_error(packet.name, attempts)


cdef object packet_entry(Packet packet, PyObject** args, size_t flagged_count, PyObject* keywords):
    return call_packet(packet, args, PyVectorcall_NARGS(flagged_count), keywords, False)


cdef class Packet:
    """All the overloads of one name. `library` subclasses it."""

    def __cinit__(self, str name not None):
        self.entry_point = <vectorcallfunc>packet_entry
        self.overloads = ()
        self.name = name

    @property
    def _name(self):
        return self.name

    @property
    def _overloads(self):
        return self.overloads

    @_overloads.setter
    def _overloads(self, overloads):
        self.overloads = tuple([<Operator?>op for op in overloads if op is not None])


def use_vectorcall(type cls not None):
    """Class decorator for a subclass of Operator or Packet: calls skip the tuple and the dict."""
    cdef Operator op = None
    cdef Packet packet = None
    if issubclass(cls, Operator):
        enable_vectorcall(cls, <char*>&op.entry_point - <char*><PyObject*>op)
    elif issubclass(cls, Packet):
        enable_vectorcall(cls, <char*>&packet.entry_point - <char*><PyObject*>packet)
    else:
        raise TypeError(f"{cls.__name__} is neither an Operator nor a Packet")
    return cls


use_vectorcall(Operator)

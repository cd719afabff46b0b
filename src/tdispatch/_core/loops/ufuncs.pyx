"""A ufunc's shape rule: broadcasting, and the loop that NumPy picks for some dtypes."""

cimport cython
cimport numpy as cnp

from tdispatch._core.base.capi cimport small_int, tuple_items
from tdispatch._core.base.dtypes cimport (
    CODES,
    DTYPES,
    INT32,
    INT64,
    UNSUPPORTED,
    code_of_number,
    code_of_scalar,
    dtypes,
    pack,
    strong,
)
from tdispatch._core.calls.bind cimport as_tuple
from tdispatch._core.calls.result_specs cimport new_spec
from tdispatch._core.loops.arguments cimport code_of_operand
from tdispatch._core.loops.inner_loops cimport find_loop
from tdispatch._core.loops.traits cimport describe_loop
from tdispatch._core.tensors.strided cimport MAX_OPERANDS, broadcast
from tdispatch._core.tensors.tensor cimport Tensor, is_tensor, shape_tuple

cnp.import_array()
cnp.import_umath()

cdef tuple STAND_INS = (*dtypes, int, float, complex)  # for each code, what `resolve_dtypes` takes
cdef dict COMPILERS = {}


def compile_with(cnp.ufunc ufunc not None, compiler):
    """`compiler` gets the dtypes of each new kind of call, and may add a loop to `ufunc` for them.

    That may move the ufunc's tables, so a Loop holds what a row says and never the row's address.
    """
    COMPILERS[ufunc] = compiler


@cython.binding(False)
cdef class UfuncKernel(Kernel):
    """What a kernel knows of its ufunc."""

    def __cinit__(self, str name not None, cnp.ufunc ufunc not None):
        if ufunc.nargs > MAX_OPERANDS or ufunc.signature is not None:
            raise TypeError(f"{ufunc} is not elementwise on at most {MAX_OPERANDS} operands")
        self.name, self.ufunc, self.ufunc_name = name, ufunc, ufunc.__name__.encode()
        self.inputs, self.outputs, self.loops = ufunc.nin, ufunc.nout, {}

    cdef Loop loop_for(self, PyObject** args):
        cdef uint64_t signature = 1
        cdef int i
        for i in range(self.inputs):
            signature = signature * CODES + code_of_operand(args[i])
        for i in range(RECENT):
            if signature == self.recent_signatures[i]:
                self.last_loop, self.last_signature = <Loop>self.recent_loops[i], signature
                return self.last_loop
        loop = self.loops.get(signature)
        if loop is None:
            loop = self.resolve([code_of_operand(args[i]) for i in range(self.inputs)])
            loop = self.loops.setdefault(signature, loop)
        i, self.oldest = self.oldest, (self.oldest + 1) % RECENT
        self.recent_loops[i], self.recent_signatures[i] = <PyObject*>loop, signature
        self.last_loop, self.last_signature = <Loop>loop, signature
        return self.last_loop

    cdef Loop resolve(self, list codes):
        """Ask NumPy for the dtypes of the loop, promotion and weak scalars included."""
        cdef cnp.dtype dtype
        if min(codes) >= DTYPES:
            codes = [strong(code) for code in codes]
        given = [STAND_INS[code] for code in codes]
        try:
            if self.ufunc in COMPILERS:
                COMPILERS[self.ufunc](given)
            resolved = self.ufunc.resolve_dtypes((*given, *[None] * self.outputs))
            codes = [code_of_number(dtype.type_num) for dtype in resolved]
        except TypeError as error:
            cause, codes = error, [UNSUPPORTED] * (self.inputs + 1)
        else:
            cause = None
        if UNSUPPORTED in codes[self.inputs:]:
            names = " and ".join([getattr(item, "__name__", None) or str(item) for item in given])
            raise TypeError(
                f"{self.name} is not defined for {names}. Convert with .astype(...)"
            ) from cause
        cdef Loop loop = find_loop(self.ufunc, codes)
        describe_loop(loop, self.ufunc)
        return loop

    cdef int shape_of(self, PyObject** args, Shape* shape) except -1:
        cdef int i
        shape.ndim = 0
        for i in range(self.inputs):
            if is_tensor(args[i]) and not broadcast(shape, <Tensor>args[i]):
                shapes = [str(getattr(arg, "shape", ())) for arg in as_tuple(args, self.inputs)]
                raise ValueError(f"{self.name}: shapes {' and '.join(shapes)} do not broadcast")
        return 0

    cdef tuple operands(self, tuple args):
        if len(args) != self.inputs or not all(
            [type(arg) is Tensor or code_of_scalar(arg) != UNSUPPORTED for arg in args]
        ):
            raise TypeError(f"{self.name} takes {self.inputs} tensors or numbers")
        return args

    def rule(self, *args):
        """The shape rule: a TensorSpec, or one for each result."""
        cdef Shape shape
        cdef Loop loop = self.loop_for(tuple_items(self.operands(args)))
        self.shape_of(tuple_items(args), &shape)
        sizes = shape_tuple(shape.ndim, shape.dims)
        specs = [new_spec(sizes, loop.codes[self.inputs + i]) for i in range(self.outputs)]
        return specs[0] if self.outputs == 1 else tuple(specs)


cdef inline bint is_held(Py_ssize_t small, int code) noexcept:
    """Whether a small int is sure to fit, which spares a `try`."""
    return 0 <= small < 128 or code == INT32 or code == INT64


cdef bint packs(object value, int code, Item* item) except -1:
    """False for a Python int that the dtype can't hold. NumPy knows what that means."""
    cdef Py_ssize_t whole
    if type(value) is not int or small_int(<PyObject*>value, &whole) and is_held(whole, code):
        pack(value, code, item)
        return True
    try:
        pack(value, code, item)
    except OverflowError:
        return False
    return True

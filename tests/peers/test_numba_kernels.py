import numba
import pytest
from numba import types

import tdispatch as td

KERNEL = types.intc(types.CPointer(types.voidptr), types.CPointer(types.int64), types.voidptr)


def test_a_numba_cfunc_is_a_kernel():
    @numba.cfunc(KERNEL)
    def cube(data, sizes, _call):
        x = numba.carray(data[0], sizes[0], types.float64)
        out = numba.carray(data[1], sizes[1], types.float64)
        for i in range(x.size):
            out[i] = x[i] ** 3
        return 0

    with td.library.Library("jit", "DEF") as lib:
        op = td.library.structured("jit::cube(Tensor x) -> Tensor", lib=lib)(
            lambda x: td.TensorSpec(x.shape, x.dtype)
        )
        kernel = td.library.native(cube, "(Tensor[float64], Tensor[float64]) -> Tensor")
        op.register_kernel("cpu")(kernel)
        assert op(td.asarray([[1.0, 2.0], [3.0, 4.0]]).T).tolist() == [[1, 27], [8, 64]]


def test_a_cfunc_of_another_signature_is_refused():
    with pytest.raises(td.RegistrationError, match="a native kernel is"):
        td.library.native(numba.cfunc("float64(float64)")(lambda x: x), "(Tensor) -> Tensor")

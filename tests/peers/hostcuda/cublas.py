"""What CuPy calls of cuBLAS, by NumPy."""

from typing import Any

import numpy as np

from .factors import factor_lu, solve_lu
from .libraries import DATA_TYPES, Library, Long, Matrix, on_host, store


class Cublas(Library):
    SetMathMode = Library.ignore

    def GetMathMode(self, _handle: int, result: Long) -> None:
        store(result, 0)

    def _operand(self, op: int, pointer: int, dtype: Any, rows: int, columns: int, ld: int) -> Any:
        """`op` is 0 for a matrix as it is, 1 for its transpose and 2 for its adjoint."""
        if not op:
            return self.matrix(pointer, dtype, rows, columns, ld)
        turned = self.matrix(pointer, dtype, columns, rows, ld).T
        return turned.conj() if op == 2 else turned

    def _multiply(self, alpha: int, a: Matrix, b: Matrix, beta: int, c: Matrix) -> None:
        dtype = np.promote_types(c.dtype, np.float32)
        factor, kept = (on_host(pointer, dtype, ()) for pointer in (alpha, beta))
        product = a.astype(dtype) @ b.astype(dtype)
        product = product if factor == 1 else factor * product
        c[...] = product + kept * c if kept else product

    def GemmEx(
        self, handle: int, op_a: int, op_b: int, m: int, n: int, k: int, alpha: Long,
        a: Long, a_type: int, lda: int, b: Long, b_type: int, ldb: int, beta: Long,
        c: Long, c_type: int, ldc: int,
    ) -> None:  # fmt: skip
        self.GemmStridedBatchedEx(
            *(handle, op_a, op_b, m, n, k, alpha, a, a_type, lda, 0, b, b_type, ldb, 0),
            *(beta, c, c_type, ldc, 0, 1),
        )

    def GemmStridedBatchedEx(
        self, handle: int, op_a: int, op_b: int, m: int, n: int, k: int, alpha: Long,
        a: Long, a_type: int, lda: int, a_step: Long, b: Long, b_type: int, ldb: int, b_step: Long,
        beta: Long, c: Long, c_type: int, ldc: int, c_step: Long, count: int,
    ) -> None:  # fmt: skip
        assert a_type == b_type == c_type
        dtype = np.dtype(DATA_TYPES[c_type])
        self.begin(handle)
        for offset in range(0, count * dtype.itemsize, dtype.itemsize):
            left = self._operand(op_a, a + offset * a_step, dtype, m, k, lda)
            right = self._operand(op_b, b + offset * b_step, dtype, k, n, ldb)
            result = self.matrix(c + offset * c_step, dtype, m, n, ldc, True)
            self._multiply(alpha, left, right, beta, result)

    def gemmBatched(
        self, dtype: Any, handle: int, op_a: int, op_b: int, m: int, n: int, k: int, alpha: Long,
        a: Long, lda: int, b: Long, ldb: int, beta: Long, c: Long, ldc: int, count: int,
    ) -> None:  # fmt: skip
        self.begin(handle)
        for one, other, third in zip(*(self.pointers(x, count) for x in (a, b, c)), strict=True):
            left = self._operand(op_a, one, dtype, m, k, lda)
            right = self._operand(op_b, other, dtype, k, n, ldb)
            self._multiply(alpha, left, right, beta, self.matrix(third, dtype, m, n, ldc, True))

    def getrfBatched(
        self, dtype: Any, handle: int, n: int, a: Long, lda: int, pivots: Long, info: Long,
        count: int,
    ) -> None:  # fmt: skip
        self.begin(handle)
        swaps = self.vector(pivots, np.int32, count * n, True).reshape(count, n)
        self.vector(info, np.int32, count, True)[:] = [
            factor_lu(self.matrix(one, dtype, n, n, lda, True), own)
            for one, own in zip(self.pointers(a, count), swaps, strict=True)
        ]

    def getrsBatched(
        self, dtype: Any, handle: int, op: int, n: int, sides: int, a: Long, lda: int,
        pivots: Long, b: Long, ldb: int, info: Long, count: int,
    ) -> None:  # fmt: skip
        self.begin(handle)
        swaps = self.vector(pivots, np.int32, count * n).reshape(count, n)
        for one, own, other in zip(
            self.pointers(a, count), swaps, self.pointers(b, count), strict=True
        ):
            right = self.matrix(other, dtype, n, sides, ldb, True)
            solve_lu(self.matrix(one, dtype, n, n, lda), own, right, op)
        store(info, 0)

    def getriBatched(
        self, dtype: Any, handle: int, n: int, a: Long, lda: int, pivots: Long, c: Long, ldc: int,
        info: Long, count: int,
    ) -> None:  # fmt: skip
        self.begin(handle)
        swaps = self.vector(pivots, np.int32, count * n).reshape(count, n)
        for one, own, other in zip(
            self.pointers(a, count), swaps, self.pointers(c, count), strict=True
        ):
            inverse = self.matrix(other, dtype, n, n, ldc, True)
            inverse[...] = np.eye(n)
            solve_lu(self.matrix(one, dtype, n, n, lda), own, inverse, 0)
        self.vector(info, np.int32, count, True)[:] = 0

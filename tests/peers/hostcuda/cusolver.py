"""What CuPy calls of cuSOLVER, by NumPy.

cuSOLVER promises neither LAPACK's signs of vectors nor its order of eigenvalues. So they are other
ones here, and nothing passes because both sides of a comparison ran the same code.
"""

import ctypes
from typing import Any

import numpy as np

from .factors import expand_reflectors, factor_cholesky, factor_lu, solve_lu
from .libraries import DATA_TYPES, Library, Long, Matrix, store

_VERSION = (12, 0, 3)
_UPPER = 1
# Which arguments of each `_bufferSize` get the sizes.
_SIZES_AT = {"getrf": [5], "potrf": [5], "geqrf": [5], "orgqr": [7], "ungqr": [7], "gesvd": [3]}
_SIZES_AT |= {"gesvdjBatched": [11], "syevjBatched": [7], "heevjBatched": [7]}
_SIZES_AT |= {"syevd": [11, 12], "geev": [17, 18]}


def _finite(a: Matrix) -> tuple[Matrix, float]:
    """A matrix that NumPy takes, and the factor for its results: 1, or else NaN."""
    return (a, 1) if np.isfinite(a).all() else (np.eye(*a.shape, dtype=a.dtype), np.nan)


def _svd(a: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    a, factor = _finite(a)
    u, s, vh = np.linalg.svd(a)
    return -factor * u, factor * s, -factor * vh


def _eigh(a: Matrix, triangle: int, w: Matrix) -> None:
    safe, factor = _finite(np.triu(a) if triangle == _UPPER else np.tril(a))
    values, vectors = np.linalg.eigh(safe, "U" if triangle == _UPPER else "L")
    w[:], a[...] = factor * values, -factor * vectors


class Cusolver(Library):
    def call(self, name: str, words: Any) -> None:
        if not name.endswith("_bufferSize"):
            return super().call(name, words)
        letter, function = (
            name[len("cusolverDn")],
            name[len("cusolverDn") + 1 : -len("_bufferSize")],
        )
        for place in _SIZES_AT[function]:
            store(words[place], 16, ctypes.c_size_t if letter == "X" else ctypes.c_int)
        return None

    def cusolverGetProperty(self, which: int, result: Long) -> None:
        store(result, _VERSION[which])

    CreateParams = CreateGesvdjInfo = CreateSyevjInfo = Library.Create

    def _report(self, info: int, *codes: int) -> None:
        self.vector(info, np.int32, len(codes), True)[:] = codes

    def getrf(
        self, dtype: Any, handle: int, m: int, n: int, a: Long, lda: int, _work: Long,
        pivots: Long, info: Long,
    ) -> None:  # fmt: skip
        self.begin(handle)
        swaps = self.vector(pivots, np.int32, min(m, n), True)
        self._report(info, factor_lu(self.matrix(a, dtype, m, n, lda, True), swaps))

    def getrs(
        self, dtype: Any, handle: int, op: int, n: int, sides: int, a: Long, lda: int,
        pivots: Long, b: Long, ldb: int, info: Long,
    ) -> None:  # fmt: skip
        self.begin(handle)
        right = self.matrix(b, dtype, n, sides, ldb, True)
        solve_lu(self.matrix(a, dtype, n, n, lda), self.vector(pivots, np.int32, n), right, op)
        self._report(info, 0)

    def _cholesky(self, dtype: Any, triangle: int, n: int, a: int, lda: int) -> int:
        matrix = self.matrix(a, dtype, n, n, lda, True)
        return factor_cholesky(matrix.T if triangle == _UPPER else matrix)

    def potrf(
        self, dtype: Any, handle: int, triangle: int, n: int, a: Long, lda: int, _work: Long,
        _size: int, info: Long,
    ) -> None:  # fmt: skip
        self.begin(handle)
        self._report(info, self._cholesky(dtype, triangle, n, a, lda))

    def potrfBatched(
        self, dtype: Any, handle: int, triangle: int, n: int, a: Long, lda: int, info: Long,
        count: int,
    ) -> None:  # fmt: skip
        self.begin(handle)
        matrices = self.pointers(a, count)
        self._report(info, *(self._cholesky(dtype, triangle, n, one, lda) for one in matrices))

    def geqrf(
        self, dtype: Any, handle: int, m: int, n: int, a: Long, lda: int, tau: Long, _work: Long,
        _size: int, info: Long,
    ) -> None:  # fmt: skip
        self.begin(handle)
        matrix = self.matrix(a, dtype, m, n, lda, True)
        matrix.T[...], self.vector(tau, dtype, min(m, n), True)[:] = np.linalg.qr(matrix, "raw")
        self._report(info, 0)

    def orgqr(
        self, dtype: Any, handle: int, m: int, n: int, k: int, a: Long, lda: int, tau: Long,
        _work: Long, _size: int, info: Long,
    ) -> None:  # fmt: skip
        assert m >= n >= k
        self.begin(handle)
        expand_reflectors(self.matrix(a, dtype, m, n, lda, True), self.vector(tau, dtype, k))
        self._report(info, 0)

    ungqr = orgqr

    def gesvd(
        self, dtype: Any, handle: int, job_u: int, job_vh: int, m: int, n: int, a: Long, lda: int,
        s: Long, u: Long, ldu: int, vh: Long, ldvh: int, _work: Long, _size: int, _reals: Long,
        info: Long,
    ) -> None:  # fmt: skip
        """A job is A for all vectors, S for n of them, O for those written over `a`, N for none."""
        assert m >= n, "cuSOLVER takes no wide matrix"
        self.begin(handle)
        matrix = self.matrix(a, dtype, m, n, lda, True)
        left, values, right = _svd(matrix)
        self.vector(s, values.dtype, n, True)[:], matrix[...] = values, np.nan
        for job, vectors, pointer, ld in ((job_u, left, u, ldu), (job_vh, right, vh, ldvh)):
            job = chr(job & 0xFF)
            vectors = vectors if job == "A" else vectors[:, :n]
            if job != "N":
                pointer, ld = (a, lda) if job == "O" else (pointer, ld)
                self.matrix(pointer, dtype, *vectors.shape, ld, True)[...] = vectors
        self._report(info, 0)

    def gesvdjBatched(
        self, dtype: Any, handle: int, with_vectors: int, m: int, n: int, a: Long, lda: int,
        s: Long, u: Long, ldu: int, v: Long, ldv: int, _work: Long, _size: int, info: Long,
        _options: Long, count: int,
    ) -> None:  # fmt: skip
        assert max(m, n) <= 32, "cuSOLVER takes no larger matrices in a batch"
        self.begin(handle)
        values = self.vector(s, np.finfo(dtype).dtype, count * min(m, n), True).reshape(count, -1)
        for i in range(count):
            offset = i * dtype.itemsize
            matrix = self.matrix(a + offset * lda * n, dtype, m, n, lda, True)
            (left, values[i], right), matrix[...] = _svd(matrix), np.nan
            if with_vectors:
                self.matrix(u + offset * ldu * m, dtype, m, m, ldu, True)[...] = left
                self.matrix(v + offset * ldv * n, dtype, n, n, ldv, True)[...] = right.T.conj()
        self._report(info, *[0] * count)

    def syevjBatched(
        self, dtype: Any, handle: int, _with_vectors: int, triangle: int, n: int, a: Long, lda: int,
        w: Long, _work: Long, _size: int, info: Long, _options: Long, count: int,
    ) -> None:  # fmt: skip
        self.begin(handle)
        values = self.vector(w, np.finfo(dtype).dtype, count * n, True).reshape(count, n)
        for i in range(count):
            matrix = self.matrix(a + i * dtype.itemsize * lda * n, dtype, n, n, lda, True)
            _eigh(matrix, triangle, values[i])
        self._report(info, *[0] * count)

    heevjBatched = syevjBatched

    def Xsyevd(
        self, handle: int, _options: Long, _with_vectors: int, triangle: int, n: Long, a_type: int,
        a: Long, lda: Long, w_type: int, w: Long, _type: int, _work: Long, _size: Long,
        _host_work: Long, _host_size: Long, info: Long,
    ) -> None:  # fmt: skip
        self.begin(handle)
        matrix = self.matrix(a, DATA_TYPES[a_type], n, n, lda, True)
        _eigh(matrix, triangle, self.vector(w, DATA_TYPES[w_type], n, True))
        self._report(info, 0)

    def Xgeev(
        self, handle: int, _options: Long, _with_left: int, with_right: int, n: Long, a_type: int,
        a: Long, lda: Long, w_type: int, w: Long, _left_type: int, _left: Long, _ldl: Long,
        right_type: int, right: Long, ldr: Long, _type: int, _work: Long, _size: Long,
        _host_work: Long, _host_size: Long, info: Long,
    ) -> None:  # fmt: skip
        """Of a real matrix, a pair has the real and the imaginary part of its first's vector."""
        self.begin(handle)
        matrix = self.matrix(a, DATA_TYPES[a_type], n, n, lda, True)
        safe, factor = _finite(matrix)
        values, vectors = (factor * x[..., ::-1] for x in np.linalg.eig(safe))
        if matrix.dtype.kind == "f":  # the first of a pair has the positive imaginary part again
            values, vectors = values.conj(), np.where(values.imag > 0, vectors.imag, vectors.real)
        self.vector(w, DATA_TYPES[w_type], n, True)[:], matrix[...] = values, np.nan
        if with_right:
            self.matrix(right, DATA_TYPES[right_type], n, n, ldr, True)[...] = -vectors
        self._report(info, 0)

"""What CuPy calls of cuFFT, by NumPy."""

import ctypes
from typing import Any

import numpy as np

from .libraries import Library, Long, store
from .machine import Machine

_FORWARD = -1


class Cufft(Library):
    handle_type = ctypes.c_int

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._plans: dict[int, tuple[int, int]] = {}  # points, and how many signals

    def GetVersion(self, result: Long) -> None:
        store(result, 12000)

    SetAutoAllocation = SetWorkArea = Library.ignore

    def MakePlan1d(self, plan: int, points: int, _kind: int, count: int, work: Long) -> None:
        assert min(points, count) > 0
        self._plans[plan] = points, count
        store(work, 0, ctypes.c_size_t)

    def _signals(self, plan: int, pointer: int, dtype: Any, halved: bool, writes: bool) -> Any:
        points, count = self._plans[plan]
        length = points // 2 + 1 if halved else points
        return self.vector(pointer, dtype, count * length, writes).reshape(count, length)

    def _complex(self, dtype: Any, plan: int, source: int, target: int, direction: int) -> None:
        self.begin(plan)
        x = self._signals(plan, source, dtype, False, False)
        found = np.fft.fft(x) if direction == _FORWARD else np.fft.ifft(x, norm="forward")
        self._signals(plan, target, dtype, False, True)[...] = found

    def _from_real(self, dtype: Any, plan: int, source: int, target: int) -> None:
        self.begin(plan)
        x = self._signals(plan, source, np.finfo(dtype).dtype, False, False)
        self._signals(plan, target, dtype, True, True)[...] = np.fft.rfft(x)

    def _to_real(self, dtype: Any, plan: int, source: int, target: int) -> None:
        """cuFFT's result is undefined for what is not Hermitian, and it may spoil its input."""
        self.begin(plan)
        x, points = self._signals(plan, source, dtype, True, True), self._plans[plan][0]
        own_mirrors = x[:, [0] if points % 2 else [0, -1]]
        assert not own_mirrors.imag.any(), "frequencies 0 and n / 2 must be real"
        result = self._signals(plan, target, np.finfo(dtype).dtype, False, True)
        result[...], x[...] = np.fft.irfft(x, points, norm="forward"), np.nan

    def ExecC2C(self, plan: int, source: Long, target: Long, direction: int) -> None:
        self._complex(np.complex64, plan, source, target, direction)

    def ExecZ2Z(self, plan: int, source: Long, target: Long, direction: int) -> None:
        self._complex(np.complex128, plan, source, target, direction)

    def ExecR2C(self, plan: int, source: Long, target: Long) -> None:
        self._from_real(np.complex64, plan, source, target)

    def ExecD2Z(self, plan: int, source: Long, target: Long) -> None:
        self._from_real(np.complex128, plan, source, target)

    def ExecC2R(self, plan: int, source: Long, target: Long) -> None:
        self._to_real(np.complex64, plan, source, target)

    def ExecZ2D(self, plan: int, source: Long, target: Long) -> None:
        self._to_real(np.complex128, plan, source, target)

"""The two sorts of Thrust that are built into CuPy's wheel, by NumPy."""

from typing import Any

import numpy as np

from .libraries import Matrix, on_host
from .machine import Machine


class Thrust:
    """Both go along the last axis, are stable, and put NaN last."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine

    def _arrays(self, name: str, shape: Any, *given: tuple[int, Any]) -> list[Matrix]:
        from cupy.cuda import get_current_stream

        arrays = [on_host(pointer, dtype, tuple(shape)) for pointer, dtype in given if pointer]
        spans = [(x.ctypes.data, x.ctypes.data + x.nbytes, True) for x in arrays]
        self._machine.launch(name, get_current_stream().ptr, spans)
        self._machine.library_calls[name] += 1
        return arrays

    def sort(self, dtype: Any, data: int, _keys: int, shape: Any) -> None:
        for x in self._arrays("thrust::sort", shape, (data, dtype)):
            x.sort(stable=True)

    def argsort(self, dtype: Any, places: int, data: int, _keys: int, shape: Any) -> None:
        if arrays := self._arrays("thrust::argsort", shape, (places, np.intp), (data, dtype)):
            arrays[0][...] = arrays[1].argsort(stable=True)

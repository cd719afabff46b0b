"""`fallback="cpu"`: what a backend has no kernel for runs on the host."""

import warnings
from typing import Any

from tdispatch._core.callbacks import tensors_in
from tdispatch._core.exchange import unwrap
from tdispatch._core.keys import Device, as_device
from tdispatch._core.tensor import Tensor
from tdispatch.backends.backend import Backend
from tdispatch.backends.transfer import transfer
from tdispatch.library.contexts import map_leaves
from tdispatch.library.operators import Operator


class HostFallback:
    """Copies the tensors to the host, and the results and whatever was written back."""

    def __init__(self, backend: Backend) -> None:
        self.backend, self.warned, self.__name__ = backend, set[str](), "by the host"

    def __call__(self, op: Operator, /, *args: Any, **kwargs: Any) -> Any:
        if op.name not in self.warned:
            self.warned.add(op.name)
            message = f"{op.name} has no kernel for {self.backend.name}, so it runs on the CPU"
            warnings.warn(message, stacklevel=2)
        cpu, values = as_device(None), [*args, *kwargs.values()]
        ours = [x for x in tensors_in(values) if x.device.backend is self.backend]
        copies = {id(x): transfer(x, cpu) for x in ours}
        places = [x.device for x in ours] or [x for x in values if isinstance(x, Device)]
        on_host = map_leaves(
            lambda x: cpu if isinstance(x, Device) else copies.get(id(x), x), values
        )
        returned = op.call_boxed(on_host)
        written = [x for x, a in zip(values, op.schema.arguments, strict=True) if a.is_write]
        originals = {id(copies[id(x)]): x for x in tensors_in(written)}
        for x in originals.values():
            self.backend.assign(x, unwrap(transfer(copies[id(x)], x.device)))

        def back(value: Any) -> Any:
            if id(value) in originals:
                return originals[id(value)]
            return transfer(value, places[0]) if isinstance(value, Tensor) else value

        return map_leaves(back, tuple(returned) if isinstance(returned, tuple) else returned)

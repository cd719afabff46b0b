from tdispatch._core.calls.dispatch import Kernel

class Unsharing(Kernel):
    def __init__(self, inner: Kernel) -> None: ...

class FromHost(Kernel):
    def __init__(self, inner: Kernel) -> None: ...

from tdispatch._core.calls.dispatch import Kernel

class Writing(Kernel):
    def __init__(self, inner: Kernel) -> None: ...

class Viewing(Kernel):
    def __init__(self, inner: Kernel) -> None: ...

from tdispatch._core.calls.dispatch import Kernel

class ArgReduction(Kernel):
    def __init__(self, *, largest: bool) -> None: ...

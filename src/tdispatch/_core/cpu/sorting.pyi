from tdispatch._core.calls.dispatch import Kernel

class Sort(Kernel):
    def __init__(self, *, indices: bool) -> None: ...

from tdispatch._core.calls.dispatch import Kernel

where: Kernel
count_nonzero: Kernel
nonzero: Kernel
searchsorted: Kernel

class Clip(Kernel):
    def __init__(self, name: str) -> None: ...

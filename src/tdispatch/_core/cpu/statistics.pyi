from tdispatch._core.calls.dispatch import Kernel

mean: Kernel

class Spread(Kernel):
    def __init__(self, *, root: bool) -> None: ...

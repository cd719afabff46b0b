from tdispatch._core.dispatch import Kernel

mean: Kernel

class Spread(Kernel):
    def __init__(self, *, root: bool) -> None: ...

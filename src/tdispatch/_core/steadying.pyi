from tdispatch._core.dispatch import Kernel

class Steadied(Kernel):
    def __init__(self, inner: Kernel) -> None: ...

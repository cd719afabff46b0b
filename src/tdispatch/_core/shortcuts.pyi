from tdispatch._core.dispatch import Kernel, Packet

class Shortcut(Kernel):
    def before(self, general: Kernel, target: Packet | None = None) -> Kernel: ...

like: Shortcut
full: Shortcut
full_like: Shortcut
concatenate: Shortcut
unstack: Shortcut
astype: Shortcut
asarray: Shortcut
array: Shortcut

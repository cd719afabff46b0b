from tdispatch._core.dispatch import Kernel, Packet

class Shortcut:
    def kernel(self, target: Packet, general: Kernel) -> Kernel: ...

like: Shortcut
full: Shortcut
full_like: Shortcut
concatenate: Shortcut
unstack: Shortcut
astype: Shortcut
asarray: Shortcut

from tdispatch._core.calls.dispatch import Kernel

cast: Kernel
copy: Kernel

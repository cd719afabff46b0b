from tdispatch._core.dispatch import Kernel

permute: Kernel
broadcast_to: Kernel
reshape: Kernel

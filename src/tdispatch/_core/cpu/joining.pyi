from tdispatch._core.dispatch import Kernel

stack: Kernel
concat: Kernel
roll: Kernel
repeat: Kernel

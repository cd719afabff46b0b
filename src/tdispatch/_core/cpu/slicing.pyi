from tdispatch._core.dispatch import Kernel

getitem: Kernel
setitem: Kernel

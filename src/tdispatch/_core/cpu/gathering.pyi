from tdispatch._core.dispatch import Kernel
from tdispatch._core.shortcuts import Shortcut

take: Shortcut
gather: Kernel
scatter: Kernel
scatter_add: Kernel

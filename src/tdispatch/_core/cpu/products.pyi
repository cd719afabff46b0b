from tdispatch._core.shortcuts import Shortcut

matmul: Shortcut
dot: Shortcut
vecdot: Shortcut
outer: Shortcut

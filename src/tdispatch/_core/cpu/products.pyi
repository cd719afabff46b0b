from tdispatch._core.cpu.shortcuts import Shortcut

matmul: Shortcut
dot: Shortcut
vecdot: Shortcut
outer: Shortcut

from tdispatch._core.cpu.shortcuts import Shortcut

vector_norm: Shortcut
norm: Shortcut
trace: Shortcut

from tdispatch._core.shortcuts import Shortcut

vector_norm: Shortcut
norm: Shortcut
trace: Shortcut

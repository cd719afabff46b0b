from tdispatch._core.shortcuts import Shortcut

qr: Shortcut
solve: Shortcut
inv: Shortcut
cholesky: Shortcut
det: Shortcut
slogdet: Shortcut
eigh: Shortcut
eigvalsh: Shortcut
svd: Shortcut
svdvals: Shortcut

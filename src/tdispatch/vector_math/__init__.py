"""`fast_math`: a layer that gives up NumPy's last bits for vector code."""

from tdispatch._core.base.context import include_keys
from tdispatch._core.base.decorating import DecoratingScope
from tdispatch._core.base.locking import locked


class _IncludingFastMath(include_keys):
    def __init__(self) -> None:
        with locked():  # so that no child is forked with half a module
            from tdispatch.vector_math import layer

            layer.ensure_registered()
        super().__init__(layer.KEY)


class fast_math(DecoratingScope, _IncludingFastMath):
    """Within this block, or the function that it decorates, `exp` and its kin may be vector code.

    Their float32 and float64 results on the CPU are then within 4 ULP, and no longer NumPy's to the
    bit. Special values and warnings stay NumPy's.
    """

"""The built-in operators, one family a file. Each file's `__all__` is what `tdispatch` exports."""

import sys as _sys

from tdispatch.operators.arithmetic import *
from tdispatch.operators.comparison import *
from tdispatch.operators.constants import *
from tdispatch.operators.conversion import *
from tdispatch.operators.creation import *
from tdispatch.operators.data_types import *
from tdispatch.operators.indexing import *
from tdispatch.operators.inspection import *
from tdispatch.operators.interchange import *
from tdispatch.operators.joining import *
from tdispatch.operators.manipulation import *
from tdispatch.operators.products import *
from tdispatch.operators.reductions import *
from tdispatch.operators.scans import *
from tdispatch.operators.searching import *
from tdispatch.operators.sets import *
from tdispatch.operators.sorting import *
from tdispatch.operators.statistics import *
from tdispatch.operators.taking import *
from tdispatch.operators.transcendental import *
from tdispatch.operators.upsampling import *
from tdispatch.operators.views import *

# isort: split
from tdispatch.operators import _upcalls  # noqa: F401 (binds them)
from tdispatch.operators import tensor as _tensor  # noqa: F401 (fills in the Tensor's methods)

# Out of a type checker's sight, since it takes a computed `__all__` for an empty one.
_exported = vars()["__all__"] = []
for _name, _family in list(_sys.modules.items()):
    if _name.rpartition(".")[0] == __name__:
        _exported += getattr(_family, "__all__", ())

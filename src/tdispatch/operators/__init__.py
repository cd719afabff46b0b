"""The built-in operators, one family a file. Each file's `__all__` is what `tdispatch` exports."""

import sys

from tdispatch.operators.arithmetic import *  # noqa: F403
from tdispatch.operators.comparison import *  # noqa: F403
from tdispatch.operators.conversion import *  # noqa: F403
from tdispatch.operators.creation import *  # noqa: F403
from tdispatch.operators.data_types import *  # noqa: F403
from tdispatch.operators.indexing import *  # noqa: F403
from tdispatch.operators.joining import *  # noqa: F403
from tdispatch.operators.reductions import *  # noqa: F403
from tdispatch.operators.searching import *  # noqa: F403
from tdispatch.operators.transcendental import *  # noqa: F403
from tdispatch.operators.views import *  # noqa: F403

# isort: split
from tdispatch.operators import tensor  # noqa: F401 (fills in the Tensor's methods)

__all__ = [
    name
    for module, family in list(sys.modules.items())
    if module.rpartition(".")[0] == __name__
    for name in getattr(family, "__all__", ())
]

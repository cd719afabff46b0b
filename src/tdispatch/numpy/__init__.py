"""NumPy's whole namespace, on tensors: `import tdispatch.numpy as np`.

Its functions run operators wherever there are any for their arguments, and what makes an array
makes a Tensor. `random`, the dtypes and the constants are NumPy's own.
"""

from typing import Any as _Any

from tdispatch.numpy import _mirror

__getattr__: _Any = _mirror.mirror(globals())
_mirror.find_submodules()

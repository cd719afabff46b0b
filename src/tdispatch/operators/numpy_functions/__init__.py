"""NumPy's functions that are no operator of ours, written with operators, one family a file.

So they have gradients, batching rules and every backend without a word about any of these. Each
has NumPy's signature. None calls a `np.` function on a tensor, which could go back to NumPy.
"""

from tdispatch.operators.numpy_functions import (  # noqa: F401
    calculus,
    convolution,
    counting,
    creation,
    editing,
    elementwise,
    fft,
    joining,
    linalg,
    looping,
    order_statistics,
    padding,
    polynomials,
    products,
    reductions,
    selecting,
    sets,
    shapes,
    statistics,
    ufunc_methods,
    windows,
    writing,
)
from tdispatch.operators.numpy_functions._table import FUNCTIONS as FUNCTIONS
from tdispatch.operators.numpy_functions.ufunc_calls import built_in_of as built_in_of

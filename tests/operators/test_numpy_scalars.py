import numpy as np
import pytest

import tdispatch as td
from tdispatch._core.base.dtypes import NAMES


@pytest.mark.parametrize("dtype", NAMES)
def test_a_numpy_scalar_promotes_by_its_own_dtype(dtype):
    values, scalar = np.arange(3, dtype="int8"), np.dtype(dtype).type(1)
    np.testing.assert_array_equal(
        (td.asarray(values) + scalar).numpy(), values + scalar, strict=True
    )

import numpy as np
import pytest

import tdispatch as td


@pytest.mark.parametrize("index", [np.s_[1, ::-2], np.s_[1, ..., ::-1], np.s_[::-1, 0, 3::-1]])
@pytest.mark.parametrize("value", [7.0, [1.0, 2.0, 3.0, 4.0]])
def test_a_negative_step_may_follow_an_integer(index, value):
    array = np.arange(24.0).reshape(2, 3, 4)
    x = td.asarray(array, device="dask")
    x[index] = array[index] = value
    assert x.tolist() == array.tolist()

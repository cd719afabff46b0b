import pytest
import torch

import tdispatch as td


def test_memory_is_shared_with_pytorch_both_ways():
    theirs = torch.arange(6.0).reshape(2, 3).T
    x = td.from_dlpack(theirs)
    x[0, 1] = -1
    torch.from_dlpack(x)[2, 0] = -2
    assert x.tolist() == theirs.tolist() == [[0, -1], [1, 4], [-2, 5]]
    assert x.dtype == "float32"


def test_neither_side_gives_up_a_tensor_that_requires_grad():
    with pytest.raises(BufferError, match="detach"):
        torch.from_dlpack(td.asarray([1.0], requires_grad=True))
    with pytest.raises(BufferError, match="detach"):
        td.from_dlpack(torch.ones(1, requires_grad=True))

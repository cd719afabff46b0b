"""Sparse gradients against PyTorch's."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch

import tdispatch as td

pytestmark = pytest.mark.filterwarnings("ignore:Sparse:UserWarning")

# Ours, and PyTorch's where it is spelled otherwise. A and B are sparse, and M is dense.
PROGRAMS = {
    "A @ M": (lambda A, B, M: A @ M, lambda A, B, M: torch.sparse.mm(A, M)),
    "A.T @ M": (lambda A, B, M: A.T @ M, lambda A, B, M: torch.sparse.mm(A.t(), M)),
    "M @ A": (lambda A, B, M: M @ A, lambda A, B, M: torch.sparse.mm(A.t(), M.T).T),
    "scaled": (lambda A, B, M: (A * 3) @ M, lambda A, B, M: torch.sparse.mm(A * 3, M)),
    "A @ B": (
        lambda A, B, M: A @ B @ M,
        lambda A, B, M: torch.sparse.mm(torch.sparse.mm(A, B), M),
    ),
    "sum": (
        lambda A, B, M: A.sum(axis=1) * M,
        lambda A, B, M: torch.sparse.sum(A, 1).to_dense() * M,
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("seed", range(3))
def test_gradients_have_pytorchs_values_and_pattern(name, seed):
    rng = np.random.default_rng(seed)
    A, B, M = rng.normal(size=(3, 6, 6))
    A, B = (x * (rng.random((6, 6)) < 0.4) for x in (A, B))
    ours = [td.asarray(x, requires_grad=True) for x in (sp.csr_array(A), sp.csr_array(B), M)]
    theirs = [torch.tensor(A).to_sparse(), torch.tensor(B).to_sparse(), torch.tensor(M)]
    td.sum(td.sin(PROGRAMS[name][0](*ours))).backward()
    torch.sin(PROGRAMS[name][1](*[x.requires_grad_() for x in theirs])).sum().backward()
    assert ours[0].grad.metadata.nnz == theirs[0].grad.coalesce()._nnz()
    for x, y in zip(ours, theirs, strict=True):
        assert (x.grad is None) == (y.grad is None)
        assert x.grad is None or np.allclose(x.grad.tolist(), y.grad.to_dense().numpy())

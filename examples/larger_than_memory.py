"""The gradient of a logistic loss over data several times larger than the workers' memory.

    pip install 'dask[array]' array-api-compat distributed
    python examples/larger_than_memory.py

Forward and backward only add to Dask's graph. One pass over the blocks then computes the loss and
its gradient together, and no block outlives its turn.
"""

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import tdispatch as td

WORKERS, WORKER_BYTES = 2, 400_000_000
ROWS, COLUMNS, BLOCK_ROWS = 3_200_000, 100, 10_000


def logistic_loss(w: td.Tensor, x: td.Tensor, y: td.Tensor) -> td.Tensor:
    """The same function runs on any device."""
    return td.mean(td.logaddexp(0, -y * (x @ w)))


def main() -> None:
    features = da.random.default_rng(0).standard_normal((ROWS, COLUMNS), chunks=(BLOCK_ROWS, -1))
    x = td.asarray(features)
    y = td.sign(x[:, 0])  # the first feature decides the label
    w = td.zeros(COLUMNS, device="dask").requires_grad_()
    loss = logistic_loss(w, x, y)
    loss.backward()

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    cluster = LocalCluster(n_workers=WORKERS, memory_limit=WORKER_BYTES, **options)
    with cluster, Client(cluster):
        value, gradient = dask.compute(loss.detach(), w.grad)

    print(
        f"{features.nbytes / 1e9:.1f} GB of data, {WORKERS * WORKER_BYTES / 1e9:.1f} GB of memory"
    )
    print(f"loss {value.item():.4f}, expected log 2 = {np.log(2):.4f}")
    print(f"gradient[0] {gradient[0].item():.3f}, expected {-1 / np.sqrt(2 * np.pi):.3f}")


if __name__ == "__main__":
    main()

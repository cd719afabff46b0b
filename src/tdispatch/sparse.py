"""Between a sparse tensor and its entries, with gradients. `docs/sparse.md` is the manual."""

from tdispatch.operators.sparse import from_entries, indices, values, with_values

__all__ = ["from_entries", "indices", "values", "with_values"]

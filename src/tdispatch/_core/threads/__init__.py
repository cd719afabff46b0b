"""Large work on all cores: the pool, and how a nest of loops is cut into parts for it."""

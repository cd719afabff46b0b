"""`jit` beneath Python: noting a run's steps, making them few, and running them again."""

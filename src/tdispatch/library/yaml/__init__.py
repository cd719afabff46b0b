"""Declaration files, in the format of PyTorch's `native_functions.yaml`."""

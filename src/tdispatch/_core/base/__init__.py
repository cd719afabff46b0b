"""What needs no tensor: dtypes, keys, the context, and the C API of Python and NumPy."""

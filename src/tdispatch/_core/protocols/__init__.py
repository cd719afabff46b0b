"""Python's and NumPy's ways into an operator and out of a tensor."""

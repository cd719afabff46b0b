"""What the CPU's kernels share: NumPy's inner loops, and the ways to call them."""

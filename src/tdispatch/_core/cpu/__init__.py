"""Compiled kernels over strided host memory. Given meta tensors, they work out the shapes alone."""

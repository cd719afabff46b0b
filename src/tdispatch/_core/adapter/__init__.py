"""Kernels that call an Array API library."""

"""Kernels that call an Array API library, or a backend's generated kernel."""

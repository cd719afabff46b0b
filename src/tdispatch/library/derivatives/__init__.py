"""A user's derivative as a kernel for the Autograd key."""

"""Backends: where tensors' data lives, and how each array library is called."""

from tdispatch.backends import cpu, meta  # noqa: F401 (in this order: the core numbers them so)
from tdispatch.backends.backend import Backend
from tdispatch.backends.discovery import available
from tdispatch.backends.registration import register_backend

__all__ = ["Backend", "available", "register_backend"]

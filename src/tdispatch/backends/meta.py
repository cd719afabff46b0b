"""`meta`: tensors that have a shape and a dtype, and no data."""

from tdispatch.backends import cpu  # noqa: F401 (the CPU is device number 0, and this is number 1)
from tdispatch.backends.backend import Backend
from tdispatch.backends.registration import add_backend

backend = Backend("Meta", None)
add_backend(backend)
backend.device()

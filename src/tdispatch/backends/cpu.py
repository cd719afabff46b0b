"""The CPU: NumPy's arrays, and the core's own memory."""

import numpy as np

from tdispatch.backends.backend import Backend
from tdispatch.backends.registration import add_backend

backend = Backend("CPU", np.ndarray, from_host=np.asarray, to_host=np.asarray)
add_backend(backend)
backend.device()

from typing import Any

from tdispatch._core.base.keys import KeySet
from tdispatch._core.calls.dispatch import Operator

class Held:
    def __init__(self, op: Operator, *args: Any) -> None: ...
    def call_boxed(self, keyset: KeySet, /, *args: Any, **kwargs: Any) -> Any: ...

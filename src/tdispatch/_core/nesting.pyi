from collections.abc import Iterable
from typing import Any

def first_array(nested: Iterable[Any]) -> Any: ...

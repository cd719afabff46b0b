"""The stand-ins that outlive their run, and the search of the heap for where they are held."""

import gc
from collections import deque
from types import CellType
from typing import Any

from tdispatch.tracing.stand_ins import plain

_DEEPEST_TUPLE = 4  # each level of them costs a search of the heap


def recall(left: list[Any]) -> None:
    """Put floats in the place of the stand-ins that a function has stored, as by `log.append`."""
    new = {id(stand_in): plain(stand_in) for stand_in in left}
    old = list(left)
    for _ in range(_DEEPEST_TUPLE):
        holders = gc.get_referrers(*old) if old else []
        old = [holder for holder in holders if holder is not left and _mend(holder, new, old)]
        left += old  # so that their ids stay theirs


def _mend(holder: Any, new: dict[int, Any], spared: object) -> bool:
    """A tuple can't be changed. It gets a successor in `new`, and the result is True."""
    if isinstance(holder, tuple):
        items = [new.get(id(item), item) for item in holder]
        new[id(holder)] = tuple.__new__(type(holder), items)
        return True
    if isinstance(holder, CellType):
        holder.cell_contents = new[id(holder.cell_contents)]
    elif isinstance(holder, BaseException):
        holder.args = new.get(id(holder.args), holder.args)
    elif holder is not spared:
        items = getattr(holder, "__dict__", holder) if type(holder) is not list else holder
        places = items.items() if isinstance(items, dict) else ()
        for key, item in list(enumerate(items) if isinstance(items, list | deque) else places):
            if id(item) in new:
                items[key] = new[id(item)]
    return False

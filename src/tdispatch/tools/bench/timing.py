"""Timing several things against each other on a machine whose speed drifts."""

import random
import timeit
from collections.abc import Callable, Mapping
from typing import Any

Loop = Callable[[int], float]  # runs something this many times, and returns the seconds taken

_ROUND = 0.002  # seconds: short, so that some rounds fall between the machine's other work
_WORTH_WARMING = 0.05  # seconds


def loop_of(statement: str, names: Mapping[str, Any]) -> Loop:
    """The names are locals, and the garbage collector runs, as in a function of a script."""
    setup = ["import gc; gc.enable()", *(f"{name} = _names[{name!r}]" for name in names)]
    return timeit.Timer(statement, "\n".join(setup), globals={"_names": names}).timeit


def calibrate(loop: Loop) -> int:
    """How many repeats fill a round."""
    if loop(1) < _WORTH_WARMING:
        loop(2)  # `jit` replays from the third call on
    number = 1
    while (seconds := loop(number)) < _ROUND / 4:
        number *= 4
    return max(1, round(number * _ROUND / seconds))


def best_times(loops: Mapping[str, Loop], rounds: int, warm_up: float = 0) -> dict[str, float]:
    """Seconds per repeat: the minimum of interleaved rounds.

    Their order is shuffled, since a loop runs faster in memory that the one before has just freed.
    Before each turn the loop runs for at least `warm_up` seconds that don't count.
    """
    turns, shuffle = list(loops.items()), random.Random(0).shuffle
    numbers = {name: calibrate(loop) for name, loop in loops.items()}
    best = dict.fromkeys(loops, float("inf"))
    for done in range(rounds):
        shuffle(turns)
        for name, loop in turns:
            if done < 3 or done * (best[name] + warm_up) < 1:  # a long turn gets fewer rounds
                # The last one to run has left the caches full of its own data.
                spent = loop(1) if best[name] < _WORTH_WARMING else 0
                while spent < warm_up:
                    spent += loop(numbers[name])
                best[name] = min(best[name], loop(numbers[name]) / numbers[name])
    return best

"""Whether one backend is truly faster than another, or was only lucky."""

import statistics
from collections.abc import Callable
from typing import NamedTuple

_ROUNDS = 4
_EVERY_ROUND = 1.05
_MUCH_FASTER = 1.15


class Lead(NamedTuple):
    """How many times as fast a backend was, over several rounds."""

    median: float
    least: float
    most: float


def confirmed_lead(
    first_ratio: float, time_usual: Callable[[], float], time_other: Callable[[], float]
) -> Lead | None:
    """Time both again, and return the other's lead if it is large and there in every round.

    ``first_ratio`` is from a round that the usual one began. The functions return seconds.
    """
    ratios = [first_ratio]
    while ratios[-1] >= _EVERY_ROUND and len(ratios) < _ROUNDS:
        if len(ratios) % 2:  # Each goes first in turn, or a machine that slows would favour one.
            other_s, usual_s = time_other(), time_usual()
        else:
            usual_s, other_s = time_usual(), time_other()
        ratios.append(usual_s / other_s)
    lead = Lead(statistics.median(ratios), min(ratios), max(ratios))
    return lead if lead.least >= _EVERY_ROUND and lead.median >= _MUCH_FASTER else None

"""From what a user asks for to the numbers of frames. One frame alone has no dimension."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuload._common import checks
from gpuload._common.quoting import brief
from gpuload.index.types import TOLERANCE_S, Integers


def parse_numbers(key: Any, frames: int, name: object) -> Integers:
    if isinstance(key, slice):
        return np.arange(*key.indices(frames))
    # To NumPy and torch, a tuple is several axes.
    given = None if isinstance(key, tuple) else _flat(key)
    if given is None or not all(map(checks.is_integer, given.flat)):
        raise TypeError(
            f"{name}: frames are chosen by an integer, a slice or a list of integers, got "
            f"{brief(key)}. For times in seconds, use at()."
        )
    for number in given.flat:
        if not -frames <= number < frames:
            raise IndexError(f"{name} has {frames:,} frames, and so no frame {number}.")
    return np.asarray(given.astype(np.int64) % frames)


def parse_times(times_s: Any, duration_s: float, name: object) -> NDArray[np.float64]:
    given = _flat(times_s)
    if given is None or not all(map(checks.is_number, given.flat)):
        raise TypeError(
            f"{name}: times_s must be a finite number, or a list of them, got {brief(times_s)}."
        )
    for time_s in given.flat:
        if not -TOLERANCE_S <= time_s <= duration_s + TOLERANCE_S:
            raise ValueError(
                f"{name} lasts {duration_s:.3f} s, and has no frame at {float(time_s):g} s. "
                "Check that the times are in seconds, not frames."
            )
    return np.asarray(given.astype(np.float64).clip(0))


def _flat(given: Any) -> NDArray[Any] | None:
    """The values stay as they are, so that no bool or float passes for an integer."""
    plain = checks.from_array(given)
    if not isinstance(plain, list | tuple | range):
        return None if np.iterable(plain) else np.array(plain, object)
    return np.fromiter(map(checks.from_array, plain), object, len(plain))

"""Numbering the windows of all the arrays, with nothing kept for each."""

import numpy as np

from gpuload.clips.windows import WindowRule
from gpuload.index.types import Integers


class ArrayWindows:
    """With no ``rule``, each array is one window. A window's number serves as a clip's does."""

    def __init__(self, lengths: Integers, rule: WindowRule | None) -> None:
        longest = int(lengths.max())
        self._rule = rule or WindowRule(longest, longest)
        self._lengths = lengths
        self.counts = self._rule.counts(lengths)
        """How many windows each array has."""
        self._stops = self.counts.cumsum()

    def __len__(self) -> int:
        return int(self._stops[-1])

    def locate(self, windows: Integers) -> tuple[Integers, Integers, Integers]:
        """Return each window's array, first frame and length."""
        arrays = self._stops.searchsorted(windows, side="right")
        numbers = windows - self._stops[arrays] + self.counts[arrays]
        starts, stops = self._rule.spans(self._lengths[arrays], numbers)
        return arrays, starts, stops - starts

    def lengths(self) -> Integers:
        """Return every window's length, in the narrowest type that holds them."""
        most = min(int(self._rule.length), int(self._lengths.max()))
        lengths: Integers = np.full(len(self), most, np.min_scalar_type(-most - 1))
        lasts = self._stops[self.counts > 0] - 1  # No other window can be short.
        lengths[lasts] = self.locate(lasts)[2]
        return lengths

"""Numbering the windows of all the arrays, with nothing kept for each."""

import numpy as np

from gpuload.clips.windows import Windows
from gpuload.index.types import Integers


class Rows:
    """With no ``windows``, each array is one row."""

    def __init__(self, lengths: Integers, windows: Windows | None) -> None:
        longest = int(lengths.max())
        self._windows = windows or Windows(longest, longest)
        self._lengths = lengths
        self.counts = self._windows.counts(lengths)
        """For each array."""
        self._stops = self.counts.cumsum()

    def __len__(self) -> int:
        return int(self._stops[-1])

    def locate(self, positions: Integers) -> tuple[Integers, Integers, Integers]:
        """Each row's array, first frame and length."""
        arrays = self._stops.searchsorted(positions, side="right")
        numbers = positions - self._stops[arrays] + self.counts[arrays]
        starts, stops = self._windows.spans(self._lengths[arrays], numbers)
        return arrays, starts, stops - starts

    def lengths(self) -> Integers:
        """Every row's, in the narrowest type that holds them."""
        most = min(int(self._windows.length), int(self._lengths.max()))
        lengths: Integers = np.full(len(self), most, np.min_scalar_type(-most - 1))
        lasts = self._stops[self.counts > 0] - 1  # No other window can be short.
        lengths[lasts] = self.locate(lasts)[2]
        return lengths

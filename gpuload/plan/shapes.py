"""Sorting pictures into groups of like shape."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from gpuload.index.types import Integers

_BINS_PER_DOUBLING = (0, 0.5, 1, 2, 4, 8, 16)


def groupings(sizes: Integers) -> Iterator[Integers]:
    """Yield ever finer ways to number the groups of these heights and widths, from one group on.

    Groups come in order of aspect ratio, and then of area.
    """
    distinct, inverse = np.unique(sizes.clip(1), axis=0, return_inverse=True)
    heights, widths = distinct.T
    aspects, sides = np.log2(widths / heights), np.log2(widths * heights) / 2
    for bins in _BINS_PER_DOUBLING:
        aspect, side = (_ranks(np.round(values * bins)) for values in (aspects, sides))
        # Go up and down in turn, so that areas agree where two aspect ratios meet.
        groups = _ranks(aspect * (side.max() + 1) + np.where(aspect % 2, side.max() - side, side))
        yield groups[inverse.ravel()]
        if groups.max() + 1 == len(distinct):
            return


def _ranks(values: ArrayLike) -> Integers:
    return np.unique(values, return_inverse=True)[1]

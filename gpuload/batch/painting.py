"""Copying decoded pictures into their place. NumPy does it, as torch would start more threads."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gpuload.decode import Pictures
from gpuload.fetch import View


def as_stored(steps: NDArray[np.uint8], view: View) -> NDArray[np.uint8]:
    """A view through which pictures as they are stored come out upright, and flipped if wanted."""
    steps = steps.swapaxes(2, 3) if view.transpose else steps
    return steps[:, :, :: -1 if view.flip_y else 1, :: -1 if view.flip_x else 1]


def paint(steps: NDArray[np.uint8], pictures: Pictures) -> None:
    """Write each picture into the steps of its piece that show it."""
    piece, first, bands = pictures
    for channel, band in enumerate(bands):
        target = steps[:, channel : channel + band.shape[1]]
        if len(piece.repeats) == len(piece.frames):
            target[first : first + len(band)] = band
            continue
        edges = piece.repeats.searchsorted(range(first, first + len(band) + 1)).tolist()
        for (start, stop), picture in zip(pairwise(edges), band, strict=True):
            target[start:stop] = picture

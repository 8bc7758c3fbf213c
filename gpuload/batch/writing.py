"""Copying decoded frames into their slots. NumPy does it, as torch would start more threads."""

import numpy as np
from numpy.typing import NDArray

from gpuload.decode.base import HostFrames
from gpuload.plan.geometry import StoredCrop


def as_stored(slots: NDArray[np.uint8], crop: StoredCrop) -> NDArray[np.uint8]:
    """Return a view through which frames as they are stored come out upright and flipped."""
    slots = slots.swapaxes(2, 3) if crop.transpose else slots
    return slots[:, :, :: -1 if crop.flip_y else 1, :: -1 if crop.flip_x else 1]


def write_frames(slots: NDArray[np.uint8], frames: HostFrames) -> None:
    """Write each frame into those of its part's ``slots`` that show it."""
    part, first, bands = frames
    for channel, band in enumerate(bands):
        target = slots[:, channel : channel + band.shape[1]]
        if len(part.slots) == len(part.frames):
            target[first : first + len(band)] = band
            continue
        for number, picture in zip(part.frames[first:], band, strict=False):
            start, stop = part.slots.searchsorted([number, number + 1])
            target[start:stop] = picture

"""Copying decoded frames into their slots."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from gpuload.decode.base import HostFrames
from gpuload.fetch.types import RowPart
from gpuload.plan.geometry import StoredCrop

Pixels = TypeVar("Pixels", NDArray[np.uint8], Tensor)


def as_stored(slots: NDArray[np.uint8], crop: StoredCrop) -> NDArray[np.uint8]:
    """Return a view through which frames as they are stored come out upright and flipped."""
    slots = slots.swapaxes(2, 3) if crop.transpose else slots
    return slots[:, :, :: -1 if crop.flip_y else 1, :: -1 if crop.flip_x else 1]


def write_frames(slots: NDArray[np.uint8], frames: HostFrames) -> None:
    """NumPy writes the host's frames, as torch would start more threads."""
    part, first, bands = frames
    for channel, band in enumerate(bands):
        place = slots[:, channel : channel + band.shape[1]]
        if (place.strides[3], band.strides[3], band.shape[3] % 8) == (-1, 1, 0):
            # NumPy flips several times as fast in words of 8 pixels, whose bytes it swaps.
            place, band = place[..., ::-1].view(">u8")[..., ::-1], band.view("<u8")
        write_slots(place, part, first, band)


def write_slots(slots: Pixels, part: RowPart, first: int, pictures: Pixels) -> None:
    """Write ``part.frames`` from number ``first`` on, each into those ``slots`` that show it."""
    if len(part.slots) == len(part.frames):
        slots[first : first + len(pictures)] = pictures
        return
    for number, picture in zip(part.frames[first:], pictures, strict=False):
        start, stop = part.slots.searchsorted([number, number + 1])
        slots[start:stop] = picture

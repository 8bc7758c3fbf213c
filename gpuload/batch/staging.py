"""Gathering a part's frames in pinned memory, to upload and convert them together."""

import math

import numpy as np
import torch
from torch import Tensor

from gpuload.batch.transfer import DeviceTransfer, send
from gpuload.decode.base import HostFrames, HostPlanes, OnHost, kind_of
from gpuload.decode.converting import planes_to_rgb
from gpuload.decode.planes import MOST_CONVERTED_PIXELS


class Stage:
    """Successive frames of one part, which are all RGB, or all planes of one size and colour.

    NumPy gathers them, and torch is called once for all, as each of its operators takes the GIL.
    """

    def __init__(self, frames: OnHost, transfer: DeviceTransfer) -> None:
        """Make room for these frames, and for those that will follow them."""
        self._start = frames._replace(bands=())
        self._kind = kind_of(frames)
        self._shapes = [band.shape[1:] for band in frames.bands]
        self._held = 0
        room = max(MOST_CONVERTED_PIXELS // _pixels_of(frames), len(frames.bands[0]))
        self._room = min(room, len(frames.part.frames) - frames.first)
        ends = np.cumsum([math.prod(shape) for shape in self._shapes]).tolist()
        self._memory = transfer.staging((self._room, ends[-1]))
        columns = np.split(self._memory.numpy(), ends[:-1], axis=1)
        self._bands = [
            own.reshape(-1, *shape) for own, shape in zip(columns, self._shapes, strict=True)
        ]

    @property
    def is_full(self) -> bool:
        return self._held == self._room

    def takes(self, frames: OnHost) -> bool:
        return self._held + len(frames.bands[0]) <= self._room and kind_of(frames) == self._kind

    def add(self, frames: OnHost) -> None:
        start, self._held = self._held, self._held + len(frames.bands[0])
        for place, band in zip(self._bands, frames.bands, strict=True):
            place[start : self._held] = band

    def upload(self, slots: Tensor) -> None:
        """Write the frames, upright and flipped, into those of the part's slots that show them."""
        part, first = self._start.part, self._start.first
        pixels = self._to_rgb(self._memory[: self._held].to(slots.device, non_blocking=True))
        if part.crop.flipped_axes:
            pixels = pixels.flip(part.crop.flipped_axes)
        numbers = part.frames[first : first + self._held]
        start, stop = part.slots.searchsorted([numbers[0], numbers[-1] + 1]).tolist()
        if stop - start > len(numbers):
            shown = torch.from_numpy(numbers.searchsorted(part.slots[start:stop]))
            pixels = pixels.index_select(0, send(shown, slots.device))
        slots[start:stop] = pixels.mT if part.crop.transpose else pixels

    def _to_rgb(self, samples: Tensor) -> Tensor:
        if isinstance(self._start, HostFrames):
            return samples.view(len(samples), 3, *self._shapes[0][1:])
        _, _, _, y, x, colorspace, full_range = self._start
        luma_bytes = math.prod(self._shapes[0])
        luma = samples[:, :luma_bytes].unflatten(1, self._shapes[0])
        chroma = samples[:, luma_bytes:].unflatten(1, (2, *self._shapes[1][1:]))
        return planes_to_rgb(luma, chroma, y, x, colorspace, full_range)


def _pixels_of(frames: OnHost) -> int:
    """Return the most pixels that one of these frames has on its way to the batch."""
    scaled = frames.y.scaled * frames.x.scaled if isinstance(frames, HostPlanes) else 0
    return max(scaled, math.prod(frames.bands[0].shape[2:]))

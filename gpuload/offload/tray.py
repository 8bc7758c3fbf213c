"""The shared memory in which a decoding process hands over many frames at once."""

import math
import mmap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuload.decode.base import Bands, HostFrames, OnHost, kind_of
from gpuload.fetch.types import RowPart

TRAY_BYTES = 8 << 20
"""It holds 55 frames of 224 x 224."""


class Stack(NamedTuple):
    """Successive frames of one part, as they lie on the tray."""

    part: int
    """Its place among the cut's parts."""
    frames: OnHost
    """What the backend gave for the first of them, but with no part and no bands."""
    length: int
    places: list[tuple[int, tuple[int, ...]]]
    """Each band's offset, and the shape of one of its frames."""

    def bands(self, memory: mmap.mmap) -> Bands:
        return [
            np.ndarray((self.length, *shape), np.uint8, memory, offset)
            for offset, shape in self.places
        ]

    def read(self, memory: mmap.mmap, parts: Sequence[RowPart]) -> OnHost:
        return self.frames._replace(part=parts[self.part], bands=self.bands(memory))


@dataclass(slots=True)
class _Growing:
    room: Stack
    bands: Bands
    kind: tuple[object, ...]
    length: int = 0


class Tray:
    """Joins the frames of a cut, which a backend gives a few at a time, into long stacks."""

    def __init__(self, memory: mmap.mmap, parts: Sequence[RowPart]) -> None:
        self._memory = memory
        self._numbers = {part: number for number, part in enumerate(parts)}
        self._stacks: list[_Growing] = []
        self._latest: dict[RowPart, _Growing] = {}
        self._used_bytes = 0

    def put(self, frames: OnHost) -> Iterator[list[Stack]]:
        """Copy the frames in. If they do not all fit, first yield what must be taken off."""
        done, count, kind = 0, len(frames.bands[0]), kind_of(frames)
        while done < count:
            stack = self._latest.get(frames.part)
            if not stack or stack.kind != kind or stack.length == stack.room.length:
                if self._used_bytes + _frame_bytes(frames) > len(self._memory):
                    yield self.take()
                stack = self._begin_stack(frames._replace(first=frames.first + done))
            fitting = min(count - done, stack.room.length - stack.length)
            for place, band in zip(stack.bands, frames.bands, strict=True):
                place[stack.length : stack.length + fitting] = band[done : done + fitting]
            stack.length += fitting
            done += fitting

    def take(self) -> list[Stack]:
        """Say what is on the tray. The next frames will be written over it."""
        stacks = [stack.room._replace(length=stack.length) for stack in self._stacks]
        self._stacks, self._latest, self._used_bytes = [], {}, 0
        return stacks

    def _begin_stack(self, frames: OnHost) -> _Growing:
        """Parts grow side by side, so none may take more than its share of the tray."""
        size, whole = _frame_bytes(frames), len(self._memory)
        share = min(max(whole // len(self._numbers), size), whole - self._used_bytes)
        length = min(share // size, len(frames.part.frames) - frames.first)
        if length < 1:
            raise MemoryError(f"a frame of {size} bytes does not fit on the tray")
        places = []
        for shape in _shapes_on_tray(frames):
            places.append((self._used_bytes, shape))
            self._used_bytes += length * math.prod(shape)
        bare = frames._replace(part=None, bands=())  # type: ignore[arg-type]
        room = Stack(self._numbers[frames.part], bare, length, places)
        bands = room.bands(self._memory)
        if len(bands) < len(frames.bands):
            bands = np.split(bands[0], len(frames.bands), axis=1)
        stack = _Growing(room, bands, kind_of(frames))
        self._stacks.append(stack)
        self._latest[frames.part] = stack
        return stack


def _shapes_on_tray(frames: OnHost) -> list[tuple[int, ...]]:
    """R, G and B become one band, as the training process takes the GIL again after each copy."""
    if isinstance(frames, HostFrames):
        return [(3, *frames.bands[0].shape[2:])]
    return [band.shape[1:] for band in frames.bands]


def _frame_bytes(frames: OnHost) -> int:
    return sum(math.prod(band.shape[1:]) for band in frames.bands)

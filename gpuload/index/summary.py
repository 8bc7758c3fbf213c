"""What a loader's start needs of an index, in a size that does not depend on the file's length."""

import math
from typing import NamedTuple

import numpy as np

from gpuload.index.types import StreamInfo, VideoIndex, tolerance_of

_ROUNDING_S = 1e-10
"""This is far more than a float's error on a time of many hours."""


class Traits(NamedTuple):
    """All that decides which backends take a file. Most files of a dataset have the same."""

    stream: StreamInfo
    closed_gops: bool
    has_silent_packets: bool
    has_unflagged_keyframes: bool
    is_reordered: bool
    """Some pictures are shown in another order than they are stored in."""
    gop_bytes: int
    """The size of its largest GOP, rounded up to a power of two."""

    @property
    def has_open_keyframes(self) -> bool:
        """Whether a picture may refer back across one of its keyframes."""
        return self.has_unflagged_keyframes or not self.closed_gops

    @classmethod
    def of(cls, index: VideoIndex) -> "Traits":
        largest = int(np.add.reduceat(index.sizes, index.keyframes, dtype=np.int64).max())
        return cls(
            index.stream,
            bool(index.closed_gops),
            bool(index.has_silent_packets),
            bool(index.has_unflagged_keyframes),
            is_reordered=bool((np.diff(index.frame_packets) < 0).any()),
            gop_bytes=1 << (largest - 1).bit_length(),
        )


class UnevenTimesError(Exception):
    """A summary cannot tell which frames a time lies between. The whole index can."""


class Summary(NamedTuple):
    """Frame ``k`` begins within ``jitter_s`` of ``k * frame_s``."""

    traits: Traits
    damage: str | None
    frames: int
    duration_s: float
    frame_s: float
    jitter_s: float

    @classmethod
    def of(cls, index: VideoIndex) -> "Summary":
        frames, duration_s = len(index.times_s), float(index.duration_s)
        frame_s = float(index.times_s[-1]) / max(frames - 1, 1) or duration_s or 1.0
        jitter_s = float(np.abs(index.times_s - np.arange(frames) * frame_s).max()) + _ROUNDING_S
        return cls(Traits.of(index), index.damage, frames, duration_s, frame_s, jitter_s)

    @property
    def stream(self) -> StreamInfo:
        return self.traits.stream

    @property
    def tolerance_s(self) -> float:
        return tolerance_of(self.duration_s, self.frames)

    def frames_before(self, time_s: float) -> int:
        """Return how many frames begin before this time, or raise ``UnevenTimesError``."""
        if time_s <= 0:
            return 0
        if time_s - self.jitter_s > (self.frames - 1) * self.frame_s:
            return self.frames
        fewest = math.ceil((time_s - self.jitter_s) / self.frame_s)
        if fewest != math.ceil((time_s + self.jitter_s) / self.frame_s):
            raise UnevenTimesError
        return fewest

"""Which frames each segment of an untrimmed clip holds, and so each frame's label."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuload.clips.segments import Segments
from gpuload.index.types import Integers, VideoIndex
from gpuload.labels.heads import Head, by_head, from_heads
from gpuload.plan import timing


class SegmentFrames(NamedTuple):
    """Segment ``numbers[i]`` holds the frames from ``firsts[i]`` to before ``stops[i]``."""

    segments: Segments
    numbers: Integers
    firsts: Integers
    stops: Integers

    @classmethod
    def near(cls, frames: Integers, segments: Segments, index: VideoIndex) -> "SegmentFrames":
        """Only the segments that may hold one of ``frames`` are looked up, as an index is long."""
        starts_s, ends_s = segments.edges_s
        after = int(frames.max()) + 1
        from_s = index.times_s[int(frames.min())] - 2 * index.tolerance_s
        until_s = index.times_s[after] if after < len(index.times_s) else np.inf
        numbers = np.flatnonzero((ends_s > from_s) & (starts_s < until_s + 2 * index.tolerance_s))
        if not len(numbers):
            return cls(segments, numbers, numbers, numbers)
        edges = timing.own_frames_of_spans(index, starts_s[numbers], ends_s[numbers])
        return cls(segments, numbers, *edges)

    def labels_of(self, frames: Integers) -> Any:
        """Return ``[T, ...]`` for each head. The frames may repeat, and be in any order."""
        rising, places = np.unique(frames, return_inverse=True)
        lows, highs = rising.searchsorted(self.firsts), rising.searchsorted(self.stops)
        spans = np.column_stack([self.numbers, lows, highs])[lows < highs].tolist()
        labels: dict[Head, NDArray[Any]] = {}
        for head, background in by_head(self.segments.background_label()).items():
            own = np.full((len(rising), *np.shape(background)), background)
            is_multi_hot = self.segments.backgrounds[head] is None
            for number, low, high in spans:  # The segment that began last is written last.
                label = self.segments[number].label
                value = label if head is None else label[head]
                own[low:high] = np.maximum(own[low:high], value) if is_multi_hot else value
            labels[head] = own[places]
        return from_heads(labels)

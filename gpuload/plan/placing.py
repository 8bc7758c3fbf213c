"""Where in its clip a row's frames lie: at random, or else spread evenly over the clip's views."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuload._common import small_arrays
from gpuload.clips import Clip
from gpuload.index.types import TOLERANCE_S, Integers, VideoIndex
from gpuload.plan import timing
from gpuload.plan.views import View


class Placing(NamedTuple):
    is_random: bool
    rng: np.random.Generator
    view: View

    def start(self, slack: int) -> int:
        """Return where a window starts, from 0 to ``slack``."""
        if self.is_random:
            return int(self.rng.integers(slack + 1))
        number, views = self.view
        return round(number * slack / (views - 1)) if views > 1 else slack // 2

    def thinned(self, count: int, kept: int) -> Integers:
        """Return one number from each of ``kept`` equal parts of those below ``count``."""
        parts, (number, views) = small_arrays.arange(kept), self.view
        if self.is_random:
            return self.rng.integers(parts * count // kept, (parts + 1) * count // kept)
        return (2 * (views * parts + number) + 1) * count // (2 * views * kept)

    def one_from_each_part(self, clip: Clip, index: VideoIndex, parts: int) -> Integers:
        """Return a frame from each of so many equal parts of the clip's time."""
        edges_s = np.linspace(clip.start_s, timing.end_s(clip, index), parts + 1)
        edges = timing.first_frames(index, edges_s.tolist())
        first, stop = edges[:-1], edges[1:]
        if self.is_random:
            chosen = first + (self.rng.random(parts) * (stop - first)).astype(np.int64)
        else:
            part_s = timing.length_s(clip, index) / parts
            share = (self.view.number + 0.5) / self.view.out_of
            offsets_s = (small_arrays.arange(parts) + share) * part_s
            chosen = timing.on_screen(index, clip.start_s + offsets_s)
        # A part in which no frame starts gets the frame before it, which is still on screen.
        return np.minimum(np.maximum(chosen, first), np.maximum(stop - 1, 0))

    def strided(self, clip: Clip, index: VideoIndex, count: int, stride: int) -> Integers:
        """Return a window's frames. If it overruns the clip, it goes on from the clip's start."""
        own = timing.own_frames(clip, index)
        start = self.start(max(len(own) - (count - 1) * stride - 1, 0))
        return own.start + (start + small_arrays.arange(count) * (stride % len(own))) % len(own)

    def timed(self, clip: Clip, index: VideoIndex, count: int, fps: float) -> NDArray[np.float64]:
        """Return a window's times. It starts with a frame, or with the clip if none leaves room."""
        offsets_s, length_s = small_arrays.arange(count) / fps, timing.length_s(clip, index)
        if timing.count_at_rate(fps, length_s) < count:
            laps = np.floor((offsets_s + TOLERANCE_S) / length_s)
            return clip.start_s + np.maximum(offsets_s - laps * length_s, 0)
        latest_s = timing.end_s(clip, index) - offsets_s[-1]
        if starts := timing.frames_between(index, clip.start_s, latest_s):
            return offsets_s + float(index.times_s[starts[self.start(len(starts) - 1)]])
        return offsets_s + clip.start_s

"""Which frames of a clip are taken."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from gpuload._common import checks
from gpuload._common.errors import BadVideoError
from gpuload._common.messages import Message
from gpuload.clips import Clip
from gpuload.index import proxies
from gpuload.index.summary import Summary
from gpuload.index.types import TOLERANCE_S, Integers, VideoIndex
from gpuload.plan.views import ONLY_VIEW, View

Overlong = Literal["subsample", "crop", "error"]
Temporal = Literal["center", "random"]

_MOST_FRAMES = 1_000_000


@dataclass(frozen=True, slots=True)
class Sampling:
    fps: float | None
    num_frames: int | None
    max_frames: int | None
    overlong: Overlong
    temporal: Temporal
    budget: int | None
    """The most frames that ``frame_budget`` leaves room for in one clip."""

    def __post_init__(self) -> None:
        if self.fps is not None:
            valid = checks.is_number(self.fps) and 0 < self.fps <= _MOST_FRAMES
            checks.require(valid, "fps", self.fps, "a number above 0 and up to a million, or None")
        checks.integer("num_frames", self.num_frames, minimum=1, optional=True)
        checks.integer("max_frames", self.max_frames, minimum=1, optional=True)
        checks.one_of("overlong", self.overlong, get_args(Overlong))
        checks.one_of("temporal", self.temporal, get_args(Temporal))
        if self.fps is not None and self.num_frames is not None:
            template = "{@fps} and {@num_frames} both choose the frames. Give one of them."
            raise ValueError(Message(template))
        if self.num_frames and self.most and self.num_frames > self.most:
            template = "{num_frames=} is more than {limit}. Lower {@num_frames}."
            raise ValueError(Message(template, num_frames=self.num_frames, limit=self.limit))

    @property
    def most(self) -> int | None:
        """The most frames that a clip keeps."""
        return min(filter(None, (self.max_frames, self.budget)), default=None)

    @property
    def limit(self) -> Message:
        """The option that :attr:`most` comes from, for messages."""
        if self.most == self.max_frames:
            return Message("{max_frames=}", max_frames=self.max_frames)
        return Message("the {budget} that {@frame_budget} allows", budget=self.budget)

    def count(self, clip: Clip, index: VideoIndex | Summary) -> int:
        """Return how many frames the clip has before it is shortened, or raise if it has none.

        With a summary, it raises ``UnevenTimesError`` in the few cases that need the whole index.
        """
        if index.damage and (clip.end_s is None or self.is_clamped(clip, index)):
            raise BadVideoError(
                f"{index.damage}, and only its first {index.duration_s:.3f} s can be read. "
                "Replace the file, or give the clip an end_s within that."
            )
        if clip.start_s >= index.duration_s - 1e-9:
            raise BadVideoError(
                f"start_s={clip.start_s:g} is past the end of the video "
                f"({index.duration_s:.2f} s). Check that it is in seconds, not frames."
            )
        if self.num_frames is not None:
            count = self.num_frames
        elif self.fps is not None:
            count = _count_at_rate(index, self.fps, _end_s(clip, index) - clip.start_s)
        else:
            count = max(1, len(_frames_within(clip, index)))
        if self.overlong == "error" and self.most and count > self.most:
            template = (
                "has {count} frames, more than {limit}. "
                "Raise that, or use {overlong='subsample'} or 'crop'."
            )
            raise BadVideoError(Message(template, count=count, limit=self.limit))
        if count > _MOST_FRAMES and not self.most:
            template = (
                "has {count:,} frames, and more than {most:,} is taken for a mistake. "
                "Lower {@fps} or {@num_frames}, or set {@max_frames}."
            )
            raise BadVideoError(Message(template, count=count, most=_MOST_FRAMES))
        return count

    @staticmethod
    def is_clamped(clip: Clip, index: VideoIndex | Summary) -> bool:
        return clip.end_s is not None and clip.end_s > index.duration_s + TOLERANCE_S

    def outruns_proxy(self, clip: Clip, index: VideoIndex | Summary) -> bool:
        """Whether ``num_frames`` is more than a proxy holds for the clip."""
        seconds = _end_s(clip, index) - clip.start_s
        return self.num_frames is not None and proxies.holds_fewer(index, self.num_frames, seconds)

    def frames(
        self, clip: Clip, index: VideoIndex, rng: np.random.Generator, view: View = ONLY_VIEW
    ) -> Integers:
        """Return frame numbers, which never go backwards but may repeat."""
        count = self.count(clip, index)
        if self.num_frames is not None:
            return self._one_from_each_part(clip, index, count, rng)
        kept = self._shorten(count, rng)
        if self.fps is not None:
            return _at_rate(index, self.fps, clip.start_s, kept)
        within = _frames_within(clip, index)
        return within.start + kept if within else _on_screen(index, [clip.start_s])

    def _one_from_each_part(
        self, clip: Clip, index: VideoIndex, parts: int, rng: np.random.Generator
    ) -> Integers:
        edges_s = np.linspace(clip.start_s, _end_s(clip, index), parts + 1)
        edges = _first_frames(index, edges_s.tolist())
        first, stop = edges[:-1], edges[1:]
        if self.temporal == "random":
            chosen = first + (rng.random(parts) * (stop - first)).astype(np.int64)
        else:
            part_s = (_end_s(clip, index) - clip.start_s) / parts
            chosen = _on_screen(index, clip.start_s + (np.arange(parts) + 0.5) * part_s)
        # A part in which no frame starts gets the frame before it, which is still on screen.
        return np.minimum(np.maximum(chosen, first), np.maximum(stop - 1, 0))

    def _shorten(self, count: int, rng: np.random.Generator) -> Integers:
        """Choose which of a clip's ``count`` frames are kept, by their numbers from 0."""
        kept = min(count, self.most or count)
        numbers = np.arange(kept)
        if self.overlong == "crop":
            spare = count - kept
            first = int(rng.integers(spare + 1)) if self.temporal == "random" else spare // 2
            return first + numbers
        if self.temporal == "random":
            return rng.integers(numbers * count // kept, (numbers + 1) * count // kept)
        return (2 * numbers + 1) * count // (2 * kept)


def whole_video_at_rate(index: VideoIndex, fps: float) -> Integers:
    """Return the frames that a loader with this ``fps`` takes from a whole video."""
    return _at_rate(index, fps, 0.0, np.arange(_count_at_rate(index, fps, index.duration_s)))


def _count_at_rate(index: VideoIndex | Summary, fps: float, seconds: float) -> int:
    proxies.require_rate(index, fps)
    return max(1, math.ceil((seconds - TOLERANCE_S) * fps))


def _at_rate(index: VideoIndex, fps: float, start_s: float, numbers: Integers) -> Integers:
    return _on_screen(index, proxies.on_proxy_grid(index, start_s + numbers / float(fps)))


def _end_s(clip: Clip, index: VideoIndex | Summary) -> float:
    return min(clip.end_s or math.inf, index.duration_s)


def _frames_within(clip: Clip, index: VideoIndex | Summary) -> range:
    edges_s = [clip.start_s, _end_s(clip, index)]
    if isinstance(index, Summary):
        return range(*map(index.frames_before, _with_tolerance(index, edges_s)))
    return range(*_first_frames(index, edges_s).tolist())


def _first_frames(index: VideoIndex, edges_s: list[float]) -> Integers:
    """Return the first frame from each of these rising times on."""
    return index.times_s.searchsorted(_with_tolerance(index, edges_s))


def _with_tolerance(index: VideoIndex | Summary, edges_s: list[float]) -> list[float]:
    if edges_s[-1] == index.duration_s:
        edges_s[-1] = math.inf  # The last frame counts, however briefly it is shown.
    tolerance_s = index.tolerance_s
    return [edge_s - tolerance_s for edge_s in edges_s]


def _on_screen(index: VideoIndex, times_s: ArrayLike) -> Integers:
    begun: Integers = np.searchsorted(
        index.times_s, np.add(times_s, index.tolerance_s), side="right"
    )
    return begun - 1

"""Which frames of a clip are taken."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from gpuload._common import checks, small_arrays
from gpuload._common.errors import BadVideoError
from gpuload._common.messages import Message
from gpuload._common.options import later_option
from gpuload.clips import Clip
from gpuload.index import proxies
from gpuload.index.summary import Summary
from gpuload.index.types import TOLERANCE_S, Integers, VideoIndex
from gpuload.plan import timing
from gpuload.plan.chosen_frames import ChooseFrames, chosen_frames
from gpuload.plan.placing import Placing
from gpuload.plan.views import ONLY_VIEW, View

Overlong = Literal["subsample", "crop", "error"]
Temporal = Literal["center", "random"]
Fill = Literal["mask", "repeat_last", "wrap"]

_MOST_FRAMES, _MOST_IN_CHUNKS = 1_000_000, 50_000_000


@dataclass(frozen=True, slots=True)
class Sampling:
    fps: float | None
    num_frames: int | None
    max_frames: int | None
    overlong: Overlong
    temporal: Temporal
    budget: int | None
    """The most frames that ``frame_budget`` leaves room for in one clip."""
    stride: int | None = later_option(None)
    fill: Fill = later_option("mask")
    fps_jitter: bool = later_option(False)
    choose_frames: ChooseFrames | None = later_option(None)
    chunk_frames: int | None = later_option(None)
    tolerance_s: float = later_option(0)

    def __post_init__(self) -> None:
        if self.fps is not None:
            valid = checks.is_number(self.fps) and 0 < self.fps <= _MOST_FRAMES
            checks.require(valid, "fps", self.fps, "a number above 0 and up to a million, or None")
        checks.integer("num_frames", self.num_frames, minimum=1, optional=True)
        checks.integer("max_frames", self.max_frames, minimum=1, optional=True)
        checks.one_of("overlong", self.overlong, get_args(Overlong))
        checks.one_of("temporal", self.temporal, get_args(Temporal))
        checks.integer("stride", self.stride, minimum=1, optional=True)
        checks.one_of("fill", self.fill, get_args(Fill))
        checks.one_of("fps_jitter", self.fps_jitter, (True, False))
        valid = self.choose_frames is None or callable(self.choose_frames)
        checks.require(valid, "choose_frames", self.choose_frames, "a function, or None")
        valid = checks.is_number(self.tolerance_s) and self.tolerance_s >= 0
        checks.require(valid, "tolerance_s", self.tolerance_s, "a number of seconds, 0 or more")
        if template := self._contradiction():
            raise ValueError(Message(template, fill=self.fill))
        if self.num_frames and self.most and self.num_frames > self.most:
            template = "{num_frames=} is more than {limit}. Lower {@num_frames}."
            raise ValueError(Message(template, num_frames=self.num_frames, limit=self.limit))

    def _contradiction(self) -> str | None:
        names = ("fps", "stride", "choose_frames")
        ways = ["{@" + name + "}" for name in names if getattr(self, name) is not None]
        if len(ways) > 1:
            return f"{ways[0]} and {ways[1]} both choose the frames. Give one of them."
        if ways and not (self.fps or self.num_frames):
            return ways[0] + " needs {@num_frames}, which says how many frames to take."
        if self.fill != "mask" and not self.is_window:
            return "{fill=} applies only to a window: {@num_frames} with {@stride} or {@fps}."
        if self.fps_jitter and not self.fps:
            return "{@fps_jitter} shifts the times of {@fps}. Give that too, or leave it out."
        if self.choose_frames is not None and self.temporal == "random":
            return "{temporal='random'} has no use with {@choose_frames}, which has its own rng."
        return None

    @property
    def is_window(self) -> bool:
        """Whether a row is ``num_frames`` frames that are a fixed step apart."""
        return bool(self.num_frames and (self.stride or self.fps))

    @property
    def draws(self) -> bool:
        """Whether :meth:`frames` has any use for its ``rng``."""
        return self.temporal == "random" or self.fps_jitter or self.choose_frames is not None

    @property
    def slots(self) -> int | None:
        """The ``T`` that even a filler, or a batch of short clips, is padded to."""
        return self.num_frames if self.is_window or self.choose_frames is not None else None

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
        if self.stride:
            proxies.require_every_frame(index, self.stride)
        if self.fps:
            proxies.require_rate(index, self.fps)
        if self.num_frames is None:
            count = self._available(clip, index)
        elif self.is_window and self.fill == "mask":
            count = min(self._available(clip, index), self.num_frames)
        else:
            count = self.num_frames
        if self.overlong == "error" and self.most and count > self.most:
            template = (
                "has {count} frames, more than {limit}. "
                "Raise that, or use {overlong='subsample'} or 'crop'."
            )
            raise BadVideoError(Message(template, count=count, limit=self.limit))
        most = _MOST_IN_CHUNKS if self.chunk_frames else _MOST_FRAMES
        if count > most and not self.most:
            template = (
                "has {count:,} frames, and more than {most:,} is taken for a mistake. "
                "Lower {@fps} or {@num_frames}, or set {@max_frames}."
            )
            raise BadVideoError(Message(template, count=count, most=most))
        return count

    @staticmethod
    def is_clamped(clip: Clip, index: VideoIndex | Summary) -> bool:
        return clip.end_s is not None and clip.end_s > index.duration_s + TOLERANCE_S

    def outruns_proxy(self, clip: Clip, index: VideoIndex | Summary) -> bool:
        """Whether frames repeat because ``num_frames`` is more than a proxy holds for the clip."""
        if self.num_frames is None or self.is_window:
            return False
        return proxies.holds_fewer(index, self.num_frames, timing.length_s(clip, index))

    def frames(
        self, clip: Clip, index: VideoIndex, rng: np.random.Generator, view: View = ONLY_VIEW
    ) -> Integers:
        """Return frame numbers. They may repeat, and go back if they wrap or a user chose them."""
        count, placing = self.count(clip, index), Placing(self.temporal == "random", rng, view)
        if self.choose_frames is not None:
            return chosen_frames(self.choose_frames, count, clip, index, view.number, rng)
        if self.is_window:
            return self._window(clip, index, count, placing)
        if self.num_frames:
            return placing.one_from_each_part(clip, index, count)
        kept = min(count, self.most or count)
        if self.overlong == "crop":
            numbers = placing.start(count - kept) + small_arrays.arange(kept)
        else:
            numbers = placing.thinned(count, kept)
        if self.fps:
            return self._at(clip, index, clip.start_s + numbers / float(self.fps), rng)
        return timing.own_frames(clip, index).start + numbers

    def _available(self, clip: Clip, index: VideoIndex | Summary) -> int:
        """Return how many frames the clip has at this ``fps`` or ``stride``."""
        if self.fps:
            return timing.count_at_rate(self.fps, timing.length_s(clip, index))
        return math.ceil(timing.count_own(clip, index) / (self.stride or 1))

    def _window(self, clip: Clip, index: VideoIndex, count: int, placing: Placing) -> Integers:
        slots = int(self.num_frames or count)
        if self.fps:
            times_s = placing.timed(clip, index, slots, float(self.fps))
            frames = self._at(clip, index, times_s, placing.rng)
        else:
            frames = placing.strided(clip, index, slots, int(self.stride or 1))
        if self.fill == "repeat_last":
            real = frames[: self._available(clip, index)]
            return real[np.minimum(small_arrays.arange(slots), len(real) - 1)]
        return frames[:count]

    def _at(
        self, clip: Clip, index: VideoIndex, times_s: NDArray[np.float64], rng: np.random.Generator
    ) -> Integers:
        if not (self.fps and self.fps_jitter):
            return timing.on_grid(index, times_s)
        frames = timing.on_grid(index, times_s + rng.random() / float(self.fps))
        return frames.clip(max=timing.own_frames(clip, index)[-1])


def whole_video_at_rate(index: VideoIndex, fps: float) -> Integers:
    """Return the frames that a loader with this ``fps`` takes from a whole video."""
    proxies.require_rate(index, fps)
    count = timing.count_at_rate(fps, index.duration_s)
    return timing.on_grid(index, small_arrays.arange(count) / float(fps))

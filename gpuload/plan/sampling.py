"""Which frames of a clip are taken."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpuload._common import checks
from gpuload.clips import Clip
from gpuload.clips.errors import ClipError
from gpuload.index import VideoIndex
from gpuload.index.types import TOLERANCE_S, Integers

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
            raise ValueError("fps and num_frames both choose the frames. Give one of them.")
        if self.num_frames and self.num_frames > (self.most or self.num_frames):
            raise ValueError(
                f"num_frames={self.num_frames} is more than {self.limit}. Lower num_frames."
            )

    @property
    def most(self) -> int | None:
        """The most frames that a clip keeps."""
        return min(filter(None, (self.max_frames, self.budget)), default=None)

    @property
    def limit(self) -> str:
        """The option that :attr:`most` comes from, for messages."""
        if self.most == self.max_frames:
            return f"max_frames={self.max_frames}"
        return f"the {self.budget} that frame_budget allows"

    def count(self, clip: Clip, index: VideoIndex) -> int:
        """How many frames the clip has before it is shortened. Raises if it cannot be sampled."""
        if index.damage and (clip.end_s is None or self.is_clamped(clip, index)):
            raise ClipError(
                clip,
                f"{index.damage}, and only its first {index.duration_s:.3f} s can be read. "
                "Replace the file, or give the clip an end_s within that.",
            )
        if clip.start_s >= index.duration_s - 1e-9:
            raise ClipError(
                clip,
                f"start_s={clip.start_s:g} is past the end of the video "
                f"({index.duration_s:.2f} s). Check that it is in seconds, not frames.",
            )
        if self.fps and self.fps > (held := index.stream.proxy_fps or math.inf) + 1e-9:
            raise ClipError(
                clip,
                f"is a proxy that holds {held:g} frames a second, and fps={self.fps:g} asks for "
                f"more. Lower fps, or cache the sources with fps={self.fps:g}.",
            )
        if self.num_frames is not None:
            count = self.num_frames
        elif self.fps is not None:
            count = math.ceil((_end_s(clip, index) - clip.start_s - TOLERANCE_S) * self.fps)
        else:
            count = len(_frames_within(clip, index))
        if self.overlong == "error" and count > (self.most or count):
            raise ClipError(
                clip,
                f"has {count} frames, more than {self.limit}. "
                "Raise that, or use overlong='subsample' or 'crop'.",
            )
        if count > _MOST_FRAMES and not self.most:
            raise ClipError(
                clip,
                f"has {count:,} frames, and more than {_MOST_FRAMES:,} is taken for a mistake. "
                "Lower fps or num_frames, or set max_frames.",
            )
        return max(1, count)

    @staticmethod
    def is_clamped(clip: Clip, index: VideoIndex) -> bool:
        return clip.end_s is not None and clip.end_s > index.duration_s + TOLERANCE_S

    def outruns_proxy(self, clip: Clip, index: VideoIndex) -> bool:
        """Whether ``num_frames`` is more than a proxy holds for the clip."""
        held = (index.stream.proxy_fps or math.inf) * (_end_s(clip, index) - clip.start_s)
        return self.num_frames is not None and self.num_frames >= held + 1

    def frames(self, clip: Clip, index: VideoIndex, rng: np.random.Generator) -> Integers:
        """Return frame numbers, which never go backwards but may repeat."""
        count = self.count(clip, index)
        if self.num_frames is not None:
            return self._one_from_each_part(clip, index, count, rng)
        steps = self._shorten(count, rng)
        if self.fps is not None:
            times_s = clip.start_s + steps / float(self.fps)
            return _on_screen(index, _on_proxy_grid(index, times_s))
        within = _frames_within(clip, index)
        return within.start + steps if within else _on_screen(index, [clip.start_s])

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
        """Choose which of ``count`` steps are kept."""
        kept = min(count, self.most or count)
        steps = np.arange(kept)
        if self.overlong == "crop":
            spare = count - kept
            return steps + (
                int(rng.integers(spare + 1)) if self.temporal == "random" else spare // 2
            )
        if self.temporal == "random":
            return rng.integers(steps * count // kept, (steps + 1) * count // kept)
        return (2 * steps + 1) * count // (2 * kept)


def _end_s(clip: Clip, index: VideoIndex) -> float:
    return min(clip.end_s or math.inf, index.duration_s)


def _frames_within(clip: Clip, index: VideoIndex) -> range:
    first, stop = _first_frames(index, [clip.start_s, _end_s(clip, index)]).tolist()
    return range(first, stop)


def _first_frames(index: VideoIndex, edges_s: list[float]) -> Integers:
    """The first frame from each of these rising times on."""
    if edges_s[-1] == index.duration_s:
        edges_s[-1] = math.inf  # The last frame counts, however briefly it is shown.
    tolerance_s = index.tolerance_s
    return index.times_s.searchsorted([edge_s - tolerance_s for edge_s in edges_s])


def _on_proxy_grid(index: VideoIndex, times_s: NDArray[np.float64]) -> NDArray[np.float64]:
    """A proxy's frame ``k`` is the one on screen at ``k / fps``, and began up to one source frame
    before that. Times that fell among those uneven starts would repeat some frames and skip
    others, so every frame is taken to begin as early as the earliest.
    """
    if (fps := index.stream.proxy_fps) is None:
        return times_s
    early_s = np.arange(len(index.times_s)) / fps - index.times_s
    if early_s.min() < -2 * TOLERANCE_S:  # The source had too few frames to fill the grid.
        return times_s
    if early_s.max() <= TOLERANCE_S:  # They all begin on the grid.
        return times_s
    on_grid: NDArray[np.float64] = np.floor((times_s + early_s.max() + TOLERANCE_S) * fps) / fps
    return on_grid


def _on_screen(index: VideoIndex, times_s: ArrayLike) -> Integers:
    begun: Integers = np.searchsorted(
        index.times_s, np.add(times_s, index.tolerance_s), side="right"
    )
    return begun - 1

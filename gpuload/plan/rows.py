"""One row of a batch, as a function of its clip, the seed and the epoch."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gpuload._common import small_arrays
from gpuload._common.turns import Turns
from gpuload.clips import Clip
from gpuload.index.types import Integers, Size, VideoIndex
from gpuload.plan.choosing import Pick
from gpuload.plan.geometry import Crop, Geometry
from gpuload.plan.randomness import NO_CHANCE, Stream, generator
from gpuload.plan.sampling import Sampling
from gpuload.plan.segments import SegmentFrames
from gpuload.plan.timing import own_frames
from gpuload.plan.tolerance import cheaper_frames
from gpuload.plan.views import Views
from gpuload.sources.locations import Location

_turns = Turns()


@dataclass(frozen=True, slots=True, eq=False)
class Row:
    """One row of a batch, with every decision made."""

    pick: Pick
    clip: Clip
    frames: Integers
    """The number of the frame in each slot along ``T``. They may repeat, and be in any order."""
    times_s: NDArray[np.float64]
    crop: Crop
    box: tuple[float, float, float, float]
    """The crop as x0, y0, x1, y1, in pixels of the upright source."""
    original: Size | Location
    """The upright size of the original video, or else the path of a proxy that does not tell it."""
    segments: SegmentFrames | None

    @property
    def sorted_frames(self) -> Integers:
        """The frames in the order in which they are decoded."""
        return small_arrays.sort(self.frames)

    @property
    def extent(self) -> tuple[int, int, int]:
        """Frames, height and width."""
        return len(self.frames), self.crop.y.length, self.crop.x.length


@dataclass(frozen=True, slots=True)
class RowPlanner:
    sampling: Sampling
    geometry: Geometry
    seed: int
    views: Views = Views()

    @property
    def views_differ_in_scale(self) -> bool:
        return self.views.rows > 1 and self.geometry.draws_scale

    def row(self, pick: Pick, clip: Clip, index: VideoIndex, epoch: int) -> Row:
        window, place = self.views.split(pick.view)
        frames_rng = NO_CHANCE
        if self.sampling.draws:  # The crops of one window share its frames, so they draw alike.
            frames_rng = generator(self.seed, epoch, Stream.FRAMES, pick.random_key, window.number)
        crop_rng = generator(self.seed, epoch, Stream.CROP, pick.random_key, pick.view)
        frames = self.sampling.frames(clip, index, frames_rng, window)
        if tolerance_s := self.sampling.tolerance_s:
            frames = cheaper_frames(frames, own_frames(clip, index), index, tolerance_s)
        height, width = index.stream.upright_size
        crop = self.geometry.choose(height, width, crop_rng, place)
        (x0, x1), (y0, y1) = crop.x.in_source(width), crop.y.in_source(height)
        segments = SegmentFrames.near(frames, clip.segments, index) if clip.segments else None
        box, original = (x0, y0, x1, y1), index.original_size or index.path
        return Row(pick, clip, frames, index.times_s[frames], crop, box, original, segments)


class ChunkRows:
    """Plans each clip whole, once, and cuts its chunks from that. Threads may share it."""

    def __init__(self, planner: RowPlanner, epoch: int) -> None:
        self._planner, self._epoch = planner, epoch
        self._wholes: dict[int, Row] = {}
        """For each clip that is under way, a row that takes only 4 bytes a frame."""

    def row(self, pick: Pick, clip: Clip, index: VideoIndex) -> Row:
        assert pick.chunk is not None
        with _turns.at(clip.path):
            if (whole := self._wholes.get(pick.clip_number)) is None:
                whole = self._planner.row(pick, clip, index, self._epoch)
                whole = replace(whole, frames=whole.frames.astype(np.int32), times_s=np.empty(0))
                self._wholes[pick.clip_number] = whole
        frames = whole.frames[pick.chunk.start : pick.chunk.stop].astype(np.int64)
        return replace(whole, pick=pick, frames=frames, times_s=index.times_s[frames])

    def forget(self, pick: Pick) -> None:
        self._wholes.pop(pick.clip_number, None)

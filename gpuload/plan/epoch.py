"""The batches of one epoch, as a function of the clips, the seed and the epoch."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpuload import checks
from gpuload.clips import Clip
from gpuload.index import VideoIndex
from gpuload.index.types import Integers
from gpuload.plan.batching import Batches, Batching
from gpuload.plan.geometry import Crop, Geometry
from gpuload.plan.sampling import Sampling

# Separate random streams, so that changing fps does not move the crops, nor the reverse.
_ORDER, _FRAMES, _CROP = range(3)


@dataclass(frozen=True, slots=True, eq=False)
class PlannedClip:
    """One row of a batch, with every decision made."""

    position: int
    clip: Clip
    frames: Integers
    times_s: NDArray[np.float64]
    crop: Crop
    box: tuple[float, float, float, float]
    """The crop as x0, y0, x1, y1, in pixels of the upright source."""

    @property
    def extent(self) -> tuple[int, int, int]:
        """Frames, height and width."""
        return len(self.frames), self.crop.y.length, self.crop.x.length


@dataclass(frozen=True, slots=True)
class Planner:
    sampling: Sampling
    geometry: Geometry
    batching: Batching
    seed: int

    def __post_init__(self) -> None:
        valid = checks.is_integer(self.seed) and 0 <= self.seed < 2**64
        checks.require(valid, "seed", self.seed, "an integer from 0 to 2**64 - 1")

    def batches(self, clips: int, epoch: int) -> Batches:
        return self.batching.batches(clips, self._rng(epoch, _ORDER, 0))

    def row(self, clip: Clip, index: VideoIndex, position: int, epoch: int) -> PlannedClip:
        frames = self.sampling.frames(clip, index, self._rng(epoch, _FRAMES, position))
        height, width = index.stream.upright_size
        crop = self.geometry.choose(height, width, self._rng(epoch, _CROP, position))
        (x0, x1), (y0, y1) = crop.x.in_source(width), crop.y.in_source(height)
        return PlannedClip(position, clip, frames, index.times_s[frames], crop, (x0, y0, x1, y1))

    def _rng(self, epoch: int, stream: int, position: int) -> np.random.Generator:
        seeds = np.random.SeedSequence(self.seed, spawn_key=(epoch, stream, position))
        return np.random.default_rng(seeds)

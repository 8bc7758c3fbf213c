"""One row of a batch, as a function of its clip, the seed and the epoch."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpuload.clips import Clip
from gpuload.index import VideoIndex
from gpuload.index.types import Integers
from gpuload.plan.geometry import Crop, Geometry
from gpuload.plan.randomness import Stream, generator
from gpuload.plan.sampling import Sampling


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
    seed: int

    def row(self, clip: Clip, index: VideoIndex, position: int, epoch: int) -> PlannedClip:
        rng = generator(self.seed, epoch, Stream.FRAMES, position)
        frames = self.sampling.frames(clip, index, rng)
        height, width = index.stream.upright_size
        crop = self.geometry.choose(
            height, width, generator(self.seed, epoch, Stream.CROP, position)
        )
        (x0, x1), (y0, y1) = crop.x.in_source(width), crop.y.in_source(height)
        return PlannedClip(position, clip, frames, index.times_s[frames], crop, (x0, y0, x1, y1))

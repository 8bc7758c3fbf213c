"""The batches of one epoch, as a function of the clips, the seed and the epoch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gpuload import checks
from gpuload.clips import Clip
from gpuload.index import VideoIndex
from gpuload.index.types import Integers
from gpuload.plan.geometry import Crop, Geometry
from gpuload.plan.sampling import Sampling

# Separate random streams, so that changing fps does not move the crops, nor the reverse.
_ORDER, _FRAMES, _CROP = range(3)


@dataclass(frozen=True, slots=True)
class Batching:
    batch_size: int | None
    shuffle: bool
    drop_last: bool

    def __post_init__(self) -> None:
        checks.integer("batch_size", self.batch_size, minimum=1, optional=True)
        checks.one_of("shuffle", self.shuffle, (True, False))
        checks.one_of("drop_last", self.drop_last, (True, False))
        if self.drop_last and self.batch_size is None:
            raise ValueError("drop_last=True needs a batch_size.")

    @property
    def rows(self) -> int:
        """The most clips in one batch."""
        return int(self.batch_size or 1)

    def count(self, clips: int) -> int:
        return clips // self.rows if self.drop_last else -(-clips // self.rows)

    def batches(self, clips: int, rng: np.random.Generator) -> Iterator[list[int]]:
        order = rng.permutation(clips) if self.shuffle else np.arange(clips)
        for batch in range(self.count(clips)):
            yield order[batch * self.rows : (batch + 1) * self.rows].tolist()


@dataclass(frozen=True, slots=True, eq=False)
class PlannedClip:
    """One row of a batch, with every decision made."""

    position: int
    clip: Clip
    index: VideoIndex
    frames: Integers
    crop: Crop


@dataclass(frozen=True, slots=True)
class Planner:
    sampling: Sampling
    geometry: Geometry
    batching: Batching
    seed: int

    def __post_init__(self) -> None:
        valid = checks.is_integer(self.seed) and 0 <= self.seed < 2**64
        checks.require(valid, "seed", self.seed, "an integer from 0 to 2**64 - 1")

    def epoch(
        self, clips: Sequence[Clip], indexes: Sequence[VideoIndex], epoch: int
    ) -> Iterator[list[PlannedClip]]:
        """Yield each batch's rows. ``indexes[i]`` belongs to ``clips[i]``."""
        for batch in self.batching.batches(len(clips), self._rng(epoch, _ORDER, 0)):
            yield [self._plan(clips[i], indexes[i], i, epoch) for i in batch]

    def _plan(self, clip: Clip, index: VideoIndex, position: int, epoch: int) -> PlannedClip:
        frames = self.sampling.frames(clip, index, self._rng(epoch, _FRAMES, position))
        crop = self.geometry.choose(*index.stream.upright_size, self._rng(epoch, _CROP, position))
        return PlannedClip(position, clip, index, frames, crop)

    def _rng(self, epoch: int, stream: int, position: int) -> np.random.Generator:
        seeds = np.random.SeedSequence(self.seed, spawn_key=(epoch, stream, position))
        return np.random.default_rng(seeds)

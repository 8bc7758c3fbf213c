"""An epoch's plan: its clips are chosen, packed into batches, and shared among the ranks."""

import math
from dataclasses import dataclass

import numpy as np

from gpuload.index.types import Integers
from gpuload.plan.choosing import Pick, choose_clips, picks_of
from gpuload.plan.packing import Batches, Batching
from gpuload.plan.randomness import Stream, generator
from gpuload.plan.shapes import groupings

_FILLER = -1
_TRIALS = 3
_SPARE_BATCHES = 0.002


@dataclass(frozen=True, slots=True, eq=False)
class EpochPlan:
    """One epoch, for all ranks. Each rank works it out alone, and all get the same."""

    batches: Batches
    shapes: Integers
    """For each batch: rows, padded frames, and the largest of the clips' other extents."""
    steps: Integers
    """``[steps, ranks]``: which batch each rank takes."""
    views: int = 1
    """How many adjacent rows each of the batches' clips becomes."""

    def picks(self, step: int, rank: int) -> list[Pick]:
        """Return the rows that a rank takes at a step. There are none if they have run out."""
        batch = self.steps[step, rank]
        clips = [] if batch == _FILLER else picks_of(self.batches[batch])
        return [pick._replace(view=view) for pick in clips for view in range(self.views)]

    def frames(self, lengths: Integers) -> tuple[int, float]:
        """Return the epoch's real frames, and the share of its ``B x T`` that is padding."""
        real = self.views * int(lengths[self.batches.order].sum(dtype=np.int64))
        places = int(self.shapes[:, 0] @ self.shapes[:, 1])
        return real, 1 - real / places if places else 0.0


class EpochPlanner:
    """``extents`` has a row for each clip: its length, and for video its height and width."""

    def __init__(self, batching: Batching, extents: Integers, world_size: int) -> None:
        self._batching, self.extents, self._world_size = batching, extents, world_size
        self._groups = self._best_groups() if batching.group_by_aspect else None
        self.steps = self._count_steps()
        """How many batches each rank takes. It holds for every seed and epoch."""

    def plan(self, seed: int, epoch: int) -> EpochPlan:
        batching, rng = self._batching, generator(seed, epoch, Stream.ORDER, 0)
        count = self.steps * self._world_size
        rows = count * batching.rows if batching.drop_last else len(self.extents)
        # The last try has no jitter, so it needs the fewest batches, and always fits.
        for attempt in range(_TRIALS + 1):
            batches = self._choose_and_pack(rows, self._groups, rng, jitter=attempt < _TRIALS)
            if len(batches) <= count:
                break
        batches = batches.split_into(count)
        shapes = batches.shapes(self.extents)
        shapes[:, 0] *= batching.views.rows
        shapes[:, 1] = batching.padded(shapes[:, 1])
        steps = self._share_among_ranks(shapes, rng)
        return EpochPlan(batches, shapes, steps, batching.views.rows)

    def _choose_and_pack(
        self, rows: int, groups: Integers | None, rng: np.random.Generator, *, jitter: bool = False
    ) -> Batches:
        batching = self._batching
        chosen = choose_clips(len(self.extents), rows, batching.shuffle, rng)
        lengths = batching.padded(self.extents[:, 0])
        return batching.pack(chosen, lengths, groups, rng if jitter and batching.shuffle else None)

    def _share_among_ranks(self, shapes: Integers, rng: np.random.Generator) -> Integers:
        order, shuffle = np.arange(len(shapes)), self._batching.shuffle
        if shuffle:  # Every rank waits for the slowest, so a step's batches should cost alike.
            order = rng.permutation(order)
            order = order[np.argsort(-shapes[order].prod(axis=1, dtype=float), kind="stable")]
        fillers = np.full(self.steps * self._world_size - len(order), _FILLER)
        table = np.append(order, fillers).reshape(self.steps, self._world_size)
        return rng.permuted(rng.permutation(table), axis=1) if shuffle else table

    def _count_steps(self) -> int:
        batching, clips = self._batching, len(self.extents)
        if batching.drop_last:
            return clips // (batching.rows * self._world_size)
        if batching.frame_budget is None:
            return math.ceil(clips / (batching.rows * self._world_size))
        rng = np.random.default_rng(0)
        count = len(self._choose_and_pack(clips, self._groups, rng))
        if batching.shuffle:  # Leave room for the packings that jitter gives.
            for _ in range(_TRIALS):
                count = max(
                    count, len(self._choose_and_pack(clips, self._groups, rng, jitter=True))
                )
            count = min(count + int(count * _SPARE_BATCHES), clips)
        return math.ceil(count / self._world_size)

    def _best_groups(self) -> Integers:
        """Number the clips so that those of like height and width are neighbours.

        Fine groups pad fewer pixels, but leave fewer clips of like length to share a batch. So
        several are tried, and the one whose batches are smallest in all is taken.
        """
        pixels = self.extents.copy()
        # Unless batches go by length, their lengths are left to chance, which must not decide this.
        pixels[:, 0] = self._batching.padded(pixels[:, 0]) if self._batching.by_length else 1

        def volume(groups: Integers) -> int:
            batches = self._choose_and_pack(len(pixels), groups, np.random.default_rng(0))
            return int(batches.shapes(pixels).prod(axis=1).sum())

        return min(groupings(self.extents[:, 1:]), key=volume)

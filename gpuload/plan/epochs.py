"""An epoch's plan: its clips are chosen, packed into batches, and shared among the ranks."""

import math
from dataclasses import dataclass

import numpy as np

from gpuload.index.types import Integers
from gpuload.plan.choosing import Pick, choose_clips
from gpuload.plan.draws import Draws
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
        clips = [] if batch == _FILLER else self.batches.picks(batch)
        return [pick._replace(view=view) for pick in clips for view in range(self.views)]

    def clips(self, given: int) -> int:
        """Return how many clips the epoch has drawn, or else the number that were given."""
        return given if self.batches.draws is None else len(self.batches.draws)

    def frames(self, lengths: Integers) -> tuple[int, float]:
        """Return the epoch's real frames, and the share of its ``B x T`` that is padding."""
        real = self.views * int(lengths[self.batches.order].sum(dtype=np.int64))
        places = int(self.shapes[:, 0] @ self.shapes[:, 1])
        return real, 1 - real / places if places else 0.0


class EpochPlanner:
    """``extents`` has a row for each clip: its length, and for video its height and width.

    If the clips are the windows of arrays, ``windows`` says how many each array has.
    """

    def __init__(
        self,
        batching: Batching,
        extents: Integers,
        world_size: int,
        windows: Integers | None = None,
    ) -> None:
        self._batching, self.extents, self._world_size = batching, extents, world_size
        draws = batching.draws(len(extents))
        self._draws = Draws(draws, batching.weights, extents[:, 0], windows) if draws else None
        self._clips = draws or len(extents)
        """How many an epoch takes."""
        self._groups = self._best_groups() if batching.group_by_aspect else None
        self.steps = self._count_steps()
        """How many batches each rank takes. It holds for every seed and epoch."""

    def plan(self, seed: int, epoch: int) -> EpochPlan:
        batching, rng = self._batching, generator(seed, epoch, Stream.ORDER, 0)
        count = self.steps * self._world_size
        rows = count * batching.rows if batching.drop_last else self._clips
        drawn = self._draw(rng)  # Drawing again until they fit would favour short clips.
        # The last try has no jitter, so it needs the fewest batches, and fits unless it was drawn.
        for attempt in range(_TRIALS + 1):
            batches = self._pack(drawn, rows, self._groups, rng, jitter=attempt < _TRIALS)
            if len(batches) <= count:
                break
        batches = batches.at_most(count, rng).split_into(count)
        shapes = batches.shapes(self.extents)
        shapes[:, 0] *= batching.views.rows
        shapes[:, 1] = batching.padded(shapes[:, 1])
        steps = self._share_among_ranks(shapes, rng)
        return EpochPlan(batches, shapes, steps, batching.views.rows)

    def _draw(self, rng: np.random.Generator) -> Integers | None:
        return None if self._draws is None else self._draws.draw(rng)

    def _pack(
        self,
        drawn: Integers | None,
        rows: int,
        groups: Integers | None,
        rng: np.random.Generator,
        *,
        jitter: bool = False,
    ) -> Batches:
        """Pack ``rows`` of the clips, or of the draws, each of which then stands for a clip."""
        batching, own = self._batching, slice(None) if drawn is None else drawn
        chosen = choose_clips(self._clips, rows, batching.shuffle, rng)
        lengths = batching.padded(self.extents[own, 0])
        groups = None if groups is None else groups[own]
        packed = batching.pack(
            chosen, lengths, groups, rng if jitter and batching.shuffle else None
        )
        return packed if drawn is None else Batches(drawn[packed.order], packed.edges, packed.order)

    def _share_among_ranks(self, shapes: Integers, rng: np.random.Generator) -> Integers:
        order, shuffle = np.arange(len(shapes)), self._batching.shuffle
        if shuffle:  # Every rank waits for the slowest, so a step's batches should cost alike.
            order = rng.permutation(order)
            order = order[np.argsort(-shapes[order].prod(axis=1, dtype=float), kind="stable")]
        fillers = np.full(self.steps * self._world_size - len(order), _FILLER)
        table = np.append(order, fillers).reshape(self.steps, self._world_size)
        return rng.permuted(rng.permutation(table), axis=1) if shuffle else table

    def _count_steps(self) -> int:
        batching, clips = self._batching, self._clips
        if batching.drop_last:
            return clips // (batching.rows * self._world_size)
        if batching.frame_budget is None:
            return math.ceil(clips / (batching.rows * self._world_size))
        rng = np.random.default_rng(0)
        count = len(self._pack(self._draw(rng), clips, self._groups, rng))
        if batching.shuffle:  # Leave room for the packings that jitter gives.
            for _ in range(_TRIALS):
                trial = self._pack(self._draw(rng), clips, self._groups, rng, jitter=True)
                count = max(count, len(trial))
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

        drawn = self._draw(np.random.default_rng(0))

        def volume(groups: Integers) -> int:
            batches = self._pack(drawn, self._clips, groups, np.random.default_rng(0))
            return int(batches.shapes(pixels).prod(axis=1).sum())

        return min(groupings(self.extents[:, 1:]), key=volume)

"""Which batches this rank takes in each epoch, and how far it has got."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpuload._common import checks
from gpuload.index.types import Integers
from gpuload.loader import state
from gpuload.loader.ranks import Ranks, current_ranks
from gpuload.plan.choosing import Pick
from gpuload.plan.chunks import ChunkPlan, ChunkPlanner
from gpuload.plan.epochs import EpochPlan, EpochPlanner
from gpuload.plan.packing import Batching


@dataclass(slots=True)
class Position:
    epoch: int
    delivered: int = 0
    layout: state.Layout | None = None
    """This describes the epoch that ``delivered`` counts in."""

    @property
    def part_way(self) -> bool:
        return self.layout is not None and 0 < self.delivered < self.layout["steps"]


class RankEpoch(NamedTuple):
    """What is left of one epoch for this rank."""

    number: int
    world_size: int
    steps: Iterator[list[Pick]]
    step_count: int
    played: Iterable[list[Pick]] = ()
    """If it resumes inside clips, their earlier chunks."""


class Schedule:
    def __init__(self, batching: Batching, seed: int, ranks: Ranks | None) -> None:
        valid = checks.is_integer(seed) and 0 <= seed < 2**64
        checks.require(valid, "seed", seed, "an integer from 0 to 2**64 - 1")
        self.batching = batching
        self.ranks = ranks or Ranks(0, 1)
        self._planner: EpochPlanner | ChunkPlanner | None = None
        self._seed = seed
        self._named = ranks is not None
        self._latest: tuple[int, EpochPlan] | None = None
        self._next = Position(0)
        """Where the next iterator starts."""
        self._reached = self._next
        """What a saved state holds: the place of the iterator that moved last."""

    def settle(self, extents: Integers, windows: Integers | None = None) -> None:
        """Take each clip's extents, each array's number of windows, and this process's rank."""
        self.ranks = self.ranks if self._named else current_ranks()
        given = self.batching, extents, self.ranks.world_size
        is_chunked = self.batching.chunk_frames
        self._planner = ChunkPlanner(*given) if is_chunked else EpochPlanner(*given, windows)
        self._latest = None

    @property
    def planner(self) -> EpochPlanner | ChunkPlanner:
        assert self._planner is not None, "The schedule must be settled first."
        return self._planner

    @property
    def steps(self) -> int:
        return self.planner.steps

    def require_same_ranks(self) -> None:
        if not self._named and (now := current_ranks()) != self.ranks:
            raise RuntimeError(
                f"The loader was first used as rank {self.ranks.rank} of {self.ranks.world_size}, "
                f"and this process is now rank {now.rank} of {now.world_size}. Use it only after "
                "init_process_group() (len() counts as a use), or give it rank and world_size."
            )

    def mean_batch_size(self) -> float:
        views = self.batching.views.rows
        if self.batching.drop_last:
            return float(self.batching.rows * views)
        lengths = self.planner.extents[:, 0]
        readable = self.batching.draws(len(lengths)) or int(np.count_nonzero(lengths))
        return max(readable, 1) * views / (self.steps * self.ranks.world_size)

    def next_plan(self) -> EpochPlan:
        epoch = self._next.epoch
        if self._latest is None or self._latest[0] != epoch:
            self._latest = None  # Without this, two plans would be in memory at once.
            self._latest = epoch, self.planner.plan(self._seed, epoch)
        return self._latest[1]

    def set_epoch(self, epoch: int) -> None:
        checks.integer("epoch", epoch, minimum=0)
        if epoch != self._next.epoch:
            self._next = Position(int(epoch))
        self._reached = self._next

    def skip_to(self, step: int) -> None:
        """Make the next epoch start at this step."""
        layout = state.layout(self.next_plan(), self.planner.extents)
        self._next = self._reached = Position(self._next.epoch, step, layout)

    def begin(self) -> tuple[Position, RankEpoch]:
        """Take the next epoch. Return its position, and the batches that are still to come."""
        position, plan, rank = self._next, self.next_plan(), self.ranks.rank
        layout = state.layout(plan, self.planner.extents)
        if position.layout and position.part_way:
            state.require_same_layout(position.layout, layout)
        elif position.delivered:  # All were, so it does not matter among how many ranks.
            position.delivered = self.steps
        position.layout = layout
        self._reached, self._next = position, Position(position.epoch + 1)
        steps = (plan.picks(n, rank) for n in range(position.delivered, self.steps))
        played: Iterable[list[Pick]] = ()
        if position.part_way and isinstance(plan, ChunkPlan):
            played = plan.played(position.delivered, rank)
        count = self.steps - position.delivered
        return position, RankEpoch(position.epoch, self.ranks.world_size, steps, count, played)

    def advance(self, position: Position) -> None:
        position.delivered += 1
        self._reached = position

    def finish(self, position: Position) -> None:
        """The loop has ended. Until it has, a restored loop must end too, not start an epoch."""
        if self._reached is position:
            self._reached = self._next

    def save(self, identity: state.Identity) -> dict[str, Any]:
        reached = self._reached
        return state.save(identity, reached.epoch, reached.delivered, reached.layout)

    def restore(self, saved: Mapping[str, Any], identity: state.Identity) -> None:
        position = Position(*state.load(saved, identity))
        if position.layout and position.part_way and (self._named or self._planner):
            state.require_same_layout(position.layout, {"world_size": self.ranks.world_size})
        self._next = self._reached = position

"""An epoch in chunks: which clips each row plays, one after another.

A lane is one row of one rank, through a whole epoch. Lane ``n`` is row ``n // world_size`` of rank
``n % world_size``, so that a few clips are still shared evenly.
"""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from gpuload._common.messages import Message
from gpuload.index.types import Integers
from gpuload.plan.choosing import Chunk, Pick
from gpuload.plan.epochs import EpochPlan
from gpuload.plan.packing import Batches, Batching
from gpuload.plan.randomness import Stream, generator

_JITTERS = (1.0, 0.25, 0.0)
"""By about how many doublings a clip's length may be misjudged, in each try at filling lanes."""


def check_chunking(batching: Batching, *, window: int | None = None) -> None:
    """Raise if an option contradicts ``chunk_frames``."""
    if (frames := batching.chunk_frames) is None:
        return
    contradictions = {
        "views": batching.views.rows > 1,
        "weights": batching.weights,
        "epoch_size": batching.epoch_size,
        "frame_budget": batching.frame_budget,
        "drop_last": batching.drop_last,
        "window": window,
        "group_by_aspect": batching.group_by_aspect,
        "pad_to_multiple_of": frames % batching.pad_to_multiple_of,
    }
    for name, is_given in contradictions.items():
        if is_given:
            template = (
                "{@" + name + "} cannot be used with {chunk_frames=}, which plays each clip once, "
                "in one row of batches that all have the same shape. Leave one of them out."
            )
            raise ValueError(Message(template, chunk_frames=frames))


def chunk_shape(batching: Batching, extents: Integers) -> list[int]:
    """Return every batch's rows and frames, and then the largest of the clips' other extents."""
    assert batching.chunk_frames is not None
    largest = extents[:, 1:].max(axis=0).clip(1).tolist()
    return [batching.rows, int(batching.chunk_frames), *largest]


def in_rows(chunks: Iterable[Pick], rows: int) -> list[Pick | None]:
    """Return the chunk that each row plays, or ``None`` if it is idle."""
    playing = {pick.chunk.row: pick for pick in chunks if pick.chunk}
    return [playing.get(row) for row in range(rows)]


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class ChunkPlan(EpochPlan):
    """``batches`` has each lane's clips, and ``shapes`` the one shape that all ``steps`` name."""

    lengths: Integers
    """The frames of each of ``batches.order``."""
    starts: Integers
    """The step at which each of those begins, counting on from one lane into the next."""

    def picks(self, step: int, rank: int) -> list[Pick]:
        """Return the rows that still have a clip to play."""
        steps, ranks = self.steps.shape
        rows, frames = self.shapes[0, :2].tolist()
        now = (np.arange(rows) * ranks + rank) * steps + step
        places = self.starts.searchsorted(now, side="right") - 1
        firsts = (now - self.starts[places]) * frames
        playing = np.column_stack([self.batches.order[places], firsts, self.lengths[places]])
        return [
            Pick(clip, clip, chunk=Chunk(step, row, first, min(first + frames, length), length))
            for row, (clip, first, length) in enumerate(playing.tolist())
            if 0 <= first < max(length, 1)
        ]

    def played(self, step: int, rank: int) -> Iterator[list[Pick]]:
        """Yield, step by step, the earlier chunks of the clips that go on at this step."""
        going_on = {pick.clip_number: pick.chunk for pick in self.picks(step, rank)}
        most = max((chunk.start for chunk in going_on.values() if chunk), default=0)
        for earlier in range(step - most // int(self.shapes[0, 1]), step):
            yield [pick for pick in self.picks(earlier, rank) if pick.clip_number in going_on]

    def frames(self, lengths: Integers) -> tuple[int, float]:
        real = int(lengths.sum(dtype=np.int64))
        return real, 1 - real / (self.steps.size * int(self.shapes[0, :2].prod()))


class ChunkPlanner:
    """``extents`` has a row for each clip: its length, and for video its height and width."""

    def __init__(self, batching: Batching, extents: Integers, world_size: int) -> None:
        self._batching, self.extents, self._world_size = batching, extents, world_size
        self._shape = chunk_shape(batching, extents)
        # An unreadable clip has no frames, but takes a step, in which its error is reported.
        self._chunks = -(-extents[:, 0].astype(np.int64).clip(1) // self._shape[1])
        self._lanes = min(batching.rows * world_size, len(extents))
        self._order = np.arange(len(extents))
        if batching.shuffle or batching.group_by_length:
            self._order = np.argsort(-self._chunks, kind="stable")
        self._own_lanes, self.steps = self._fill(self._order)
        """How many batches each rank takes. It holds for every seed and epoch."""

    def plan(self, seed: int, epoch: int) -> ChunkPlan:
        order, lanes = self._order, self._own_lanes
        if self._batching.shuffle:
            order, lanes = self._shuffled(generator(seed, epoch, Stream.ORDER, 0))
        by_lane = np.argsort(lanes, kind="stable")
        order, lanes = order[by_lane], lanes[by_lane]
        edges = lanes.searchsorted(np.arange(self._lanes + 1))
        before = self._chunks[order].cumsum() - self._chunks[order]
        return ChunkPlan(
            Batches(order, edges),
            np.array([self._shape]),
            np.broadcast_to(0, (self.steps, self._world_size)),
            lengths=self.extents[order, 0],
            starts=lanes * self.steps + before - before[edges[lanes]],
        )

    def _shuffled(self, rng: np.random.Generator) -> tuple[Integers, Integers]:
        """Return the clips in a random order, and each one's lane.

        Lanes end together if the longest clips are placed first, and the order within a lane is
        then free. The last try has no jitter, so it needs the steps that were counted.
        """
        for jitter in _JITTERS:
            order = rng.permutation(len(self._chunks))
            sizes = self._chunks[order] * 2 ** rng.uniform(-jitter, jitter, len(order))
            order = order[np.argsort(-sizes, kind="stable")]
            lanes, steps = self._fill(order)
            if steps <= self.steps:
                break
        mixed = rng.permutation(len(order))
        return order[mixed], rng.permutation(self._lanes)[lanes[mixed]]

    def _fill(self, order: Integers) -> tuple[Integers, int]:
        """Give each clip in turn to the lane that is free first. Return those, and the steps."""
        count, lanes = self._lanes, []
        free = list(range(count))  # Each is a lane's number, plus its steps times the lanes.
        for cost in (self._chunks[order] * count).tolist():
            lanes.append(heapq.heapreplace(free, free[0] + cost) % count)
        return np.array(lanes), max(free) // count

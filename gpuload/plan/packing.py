"""Which of an epoch's rows share a batch."""

import heapq
from dataclasses import dataclass, replace

import numpy as np

from gpuload._common import checks
from gpuload._common.messages import Message
from gpuload._common.options import later_option
from gpuload.index.types import Integers
from gpuload.plan.choosing import Pick
from gpuload.plan.views import Views
from gpuload.plan.weights import Weights

_JITTER_BATCHES, _JITTER_CLIPS = 0.25, 0.7
"""How far a clip may move in the order of lengths. More would give more padding."""
_MOST_DRAWS = 100_000_000
"""An epoch is planned at once, and one of this many takes several GB."""


@dataclass(frozen=True, slots=True, eq=False)
class Batches:
    """Batch ``i`` has a row for each clip number in ``order[edges[i] : edges[i + 1]]``."""

    order: Integers
    edges: Integers
    draws: Integers | None = None
    """If the clips were drawn with replacement, the number of each one's draw in its epoch."""

    def __len__(self) -> int:
        return len(self.edges) - 1

    def __getitem__(self, batch: int) -> Integers:
        return self.order[self.edges[batch] : self.edges[batch + 1]]

    def picks(self, batch: int) -> list[Pick]:
        """Where an epoch takes a clip only once, the clip's number can serve as its random key."""
        keys = self.order if self.draws is None else self.draws
        own = keys[self.edges[batch] : self.edges[batch + 1]]
        return list(map(Pick, self[batch].tolist(), own.tolist()))

    def shapes(self, extents: Integers) -> Integers:
        """Return each batch's number of rows, and then the largest of each of ``extents``."""
        largest = np.maximum.reduceat(extents[self.order], self.edges[:-1])
        return np.column_stack([np.diff(self.edges), largest])

    def split_into(self, count: int) -> "Batches":
        """Halve the fullest batches, the latest first, until there are ``count`` or none can be."""
        missing = min(count, len(self.order)) - len(self)
        if not missing:
            return self
        rows, new_edges = np.diff(self.edges), []
        # Each batch is in the heap as its negated size and start, so that the fullest comes first.
        fullest = np.argsort(rows, kind="stable")[-missing:]
        heap = sorted((-int(rows[n]), -int(self.edges[n])) for n in fullest)
        for _ in range(missing):
            size, first = (-value for value in heapq.heappop(heap))
            half = (size + 1) // 2
            new_edges.append(first + half)
            heapq.heappush(heap, (-half, -first))
            heapq.heappush(heap, (-(size - half), -(first + half)))
        return replace(self, edges=np.sort(np.append(self.edges, new_edges)))

    def at_most(self, count: int, rng: np.random.Generator) -> "Batches":
        """Leave out the batches of draws that are too many. Chance alone says which."""
        if self.draws is None or len(self) <= count:
            return self
        sizes, is_kept = np.diff(self.edges), rng.permutation(len(self)) < count
        kept = is_kept.repeat(sizes)
        return Batches(self.order[kept], np.append(0, sizes[is_kept].cumsum()), self.draws[kept])


@dataclass(frozen=True, slots=True)
class Batching:
    batch_size: int | None
    frame_budget: int | None
    shuffle: bool
    drop_last: bool
    group_by_length: bool
    pad_to_multiple_of: int
    group_by_aspect: bool = False
    views: Views = later_option(Views())
    weights: Weights | None = later_option(None)
    epoch_size: int | None = later_option(None)
    chunk_frames: int | None = later_option(None)

    def __post_init__(self) -> None:
        checks.integer("batch_size", self.batch_size, minimum=1, optional=True)
        checks.integer("frame_budget", self.frame_budget, minimum=1, optional=True)
        checks.integer("chunk_frames", self.chunk_frames, minimum=1, optional=True)
        checks.integer("pad_to_multiple_of", self.pad_to_multiple_of, minimum=1)
        for name in ("shuffle", "drop_last", "group_by_length", "group_by_aspect"):
            checks.one_of(name, getattr(self, name), (True, False))
        if (size := self.epoch_size) is not None:
            valid = checks.is_integer(size) and 1 <= size <= _MOST_DRAWS
            expected = f"an integer from 1 to {_MOST_DRAWS:,}, or None"
            checks.require(valid, "epoch_size", size, expected)
        if (self.weights or self.epoch_size) and not self.shuffle:
            option = Message("{@weights}" if self.weights else "{@epoch_size}")
            template = "With {option}, an epoch is drawn at random. Give {shuffle=True} too."
            raise ValueError(Message(template, option=option))
        if self.drop_last and (self.batch_size is None or self.frame_budget):
            raise ValueError("drop_last=True needs a batch_size, and no frame_budget.")
        if self.longest == 0 and self.views.rows > 1:
            template = (
                "{frame_budget=} cannot hold the {rows} rows that {@views} makes of one clip. "
                "Raise {@frame_budget}, which counts the frames of every row."
            )
            raise ValueError(
                Message(template, frame_budget=self.frame_budget, rows=self.views.rows)
            )
        if self.longest == 0:
            raise ValueError(
                f"frame_budget={self.frame_budget} cannot hold one clip that is padded to "
                f"pad_to_multiple_of={self.pad_to_multiple_of}. Raise frame_budget."
            )

    @property
    def rows(self) -> int:
        """The most clips in one batch."""
        return int(self.batch_size or self.budget or 1)

    @property
    def budget(self) -> int | None:
        """The most that a batch's clips times its ``T`` can be. Each view has its share."""
        return self.frame_budget and self.frame_budget // self.views.rows

    @property
    def longest(self) -> int | None:
        """The most frames that a clip can have within the budget."""
        return self.budget and self.budget - self.budget % self.pad_to_multiple_of

    def draws(self, clips: int) -> int | None:
        """Return how many draws an epoch has, or ``None`` if it takes each of the clips once."""
        return int(self.epoch_size or clips) if self.weights or self.epoch_size else None

    def padded(self, lengths: Integers) -> Integers:
        at_least_one: Integers = lengths.clip(1)  # An unreadable clip has a length of 0.
        if self.pad_to_multiple_of == 1:
            return at_least_one
        return at_least_one + -at_least_one.astype(np.int64) % self.pad_to_multiple_of

    @property
    def by_length(self) -> bool:
        return self.group_by_length or bool(self.shuffle and self.frame_budget)

    def pack(
        self,
        rows: Integers,
        lengths: Integers,
        groups: Integers | None,
        jitter: np.random.Generator | None,
    ) -> Batches:
        """Share out ``rows``, which are clip numbers. ``lengths`` and ``groups`` are by clip.

        With ``jitter``, rows that are sorted by length are then moved a little at random.
        """
        if self.by_length:
            keys = -lengths[rows]
            if groups is not None:  # Go down and up in turn, so that lengths agree where they meet.
                keys = np.where(groups[rows] % 2, -keys, keys)
            rows = rows[np.argsort(keys, kind="stable")]
        rows = _by_group(rows, groups)
        if self.by_length and jitter:
            # Clips of equal length are mixed already. This mixes those whose lengths all differ.
            fitting = np.minimum(float(self.budget or np.inf) / lengths[rows], self.rows)
            moves = jitter.uniform(-1, 1, len(rows)) * (_JITTER_BATCHES * fitting + _JITTER_CLIPS)
            rows = _by_group(rows[np.argsort(np.arange(len(rows)) + moves, kind="stable")], groups)
        return self._fill(lengths, rows)

    def _fill(self, lengths: Integers, order: Integers) -> Batches:
        """Fill each batch in turn."""
        budget, most = self.budget, self.rows
        if budget is None:
            return Batches(order, np.append(np.arange(0, len(order), most), len(order)))
        edges, rows, longest = [0], 0, 0
        for number, length in enumerate(np.ascontiguousarray(lengths[order]).data):
            rows += 1
            if length > longest:
                longest = length
            if rows * longest > budget or rows > most:
                edges.append(number)
                rows, longest = 1, length
        return Batches(order, np.array([*edges, len(order)]))


def _by_group(order: Integers, groups: Integers | None) -> Integers:
    return order if groups is None else order[np.argsort(groups[order], kind="stable")]

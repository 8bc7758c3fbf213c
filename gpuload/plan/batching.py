"""Which clips share a batch."""

import heapq
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gpuload._common import checks
from gpuload.index.types import Integers
from gpuload.plan.shapes import groupings

_TRIALS = 3
_SPARE_BATCHES = 0.002
_JITTER_BATCHES, _JITTER_CLIPS = 0.25, 0.7
"""How far a clip may move in the order of lengths. More would give more padding."""


@dataclass(frozen=True, slots=True, eq=False)
class Batches:
    """Batch ``i`` holds the clips at positions ``order[edges[i] : edges[i + 1]]``."""

    order: Integers
    edges: Integers

    def __len__(self) -> int:
        return len(self.edges) - 1

    def __getitem__(self, batch: int) -> Integers:
        return self.order[self.edges[batch] : self.edges[batch + 1]]

    def shapes(self, extents: Integers) -> Integers:
        """For each batch, its number of rows and then the largest of each of ``extents``."""
        largest = np.maximum.reduceat(extents[self.order], self.edges[:-1])
        return np.column_stack([np.diff(self.edges), largest])

    def split_into(self, count: int) -> "Batches":
        """Halve the fullest batches, the latest first, until there are ``count`` or none can be."""
        cuts: list[int] = []
        if missing := min(count, len(self.order)) - len(self):
            rows = np.diff(self.edges)
            fullest = np.argsort(rows, kind="stable")[-missing:]
            heap = sorted((-int(rows[n]), -int(self.edges[n])) for n in fullest)
            for _ in range(missing):
                size, first = (-value for value in heapq.heappop(heap))
                cuts.append(first + (size + 1) // 2)
                heapq.heappush(heap, (first - cuts[-1], -first))
                heapq.heappush(heap, (cuts[-1] - first - size, -cuts[-1]))
        return Batches(self.order, np.sort(np.append(self.edges, np.array(cuts, np.int64))))


@dataclass(frozen=True, slots=True)
class Batching:
    batch_size: int | None
    frame_budget: int | None
    shuffle: bool
    drop_last: bool
    group_by_length: bool
    pad_to_multiple_of: int
    group_by_aspect: bool = False

    def __post_init__(self) -> None:
        checks.integer("batch_size", self.batch_size, minimum=1, optional=True)
        checks.integer("frame_budget", self.frame_budget, minimum=1, optional=True)
        checks.integer("pad_to_multiple_of", self.pad_to_multiple_of, minimum=1)
        for name in ("shuffle", "drop_last", "group_by_length", "group_by_aspect"):
            checks.one_of(name, getattr(self, name), (True, False))
        if self.drop_last and (self.batch_size is None or self.frame_budget):
            raise ValueError("drop_last=True needs a batch_size, and no frame_budget.")
        if self.longest == 0:
            raise ValueError(
                f"frame_budget={self.frame_budget} cannot hold one clip that is padded to "
                f"pad_to_multiple_of={self.pad_to_multiple_of}. Raise frame_budget."
            )

    @property
    def rows(self) -> int:
        """The most clips in one batch."""
        return int(self.batch_size or self.frame_budget or 1)

    @property
    def longest(self) -> int | None:
        """The most frames that a clip can have within the budget."""
        return self.frame_budget and self.frame_budget - self.frame_budget % self.pad_to_multiple_of

    def padded(self, lengths: Integers) -> Integers:
        at_least_one: Integers = lengths.clip(1)  # An unreadable clip has a length of 0.
        if self.pad_to_multiple_of == 1:
            return at_least_one
        return at_least_one + -at_least_one.astype(np.int64) % self.pad_to_multiple_of

    def groups(self, extents: Integers) -> Integers | None:
        """Number the clips so that those of like height and width are neighbours, if asked to.

        Fine groups pad fewer pixels, but leave fewer clips of like length to share a batch. So
        several are tried, and the one whose batches are smallest in all is taken.
        """
        if not self.group_by_aspect:
            return None
        lengths = self.padded(extents[:, 0])
        pixels = np.column_stack([np.ones_like(lengths), extents[:, 1:]])
        if self._by_length:  # If not, lengths are left to chance, which must not decide this.
            pixels[:, 0] = lengths

        def volume(groups: Integers) -> int:
            order = self._order(lengths, groups, len(lengths), np.random.default_rng(0))
            return int(self._pack(lengths, order).shapes(pixels).prod(axis=1).sum())

        return min(groupings(extents[:, 1:]), key=volume)

    def steps(self, lengths: Integers, groups: Integers | None, world_size: int) -> int:
        """How many batches each rank takes. It holds for every seed and epoch."""
        if self.drop_last:
            return len(lengths) // (self.rows * world_size)
        if self.frame_budget is None:
            return -(-len(lengths) // (self.rows * world_size))
        lengths, rng = self.padded(lengths), np.random.default_rng(0)
        order = partial(self._order, lengths, groups, len(lengths), rng)
        count = len(self._pack(lengths, order()))
        if self.shuffle:  # Leave room for the packings that jitter gives.
            trials = (self._pack(lengths, order(jitter=True)) for _ in range(_TRIALS))
            count = max(count, *map(len, trials))
            count = min(count + int(count * _SPARE_BATCHES), len(lengths))
        return -(-count // world_size)

    def batches(
        self, lengths: Integers, groups: Integers | None, count: int, rng: np.random.Generator
    ) -> Batches:
        """Make ``count`` batches, all the ranks' :meth:`steps`, if there are enough clips."""
        lengths = self.padded(lengths)
        kept = count * self.rows if self.drop_last else len(lengths)
        # The last try has no jitter, so it needs the fewest batches, and always fits.
        for jitter in [True] * _TRIALS + [False]:
            batches = self._pack(lengths, self._order(lengths, groups, kept, rng, jitter=jitter))
            if len(batches) <= count:
                break
        return batches.split_into(count)

    @property
    def _by_length(self) -> bool:
        return self.group_by_length or bool(self.shuffle and self.frame_budget)

    def _order(
        self,
        lengths: Integers,
        groups: Integers | None,
        kept: int,
        rng: np.random.Generator,
        *,
        jitter: bool = False,
    ) -> Integers:
        # Half the memory of int64, which counts with millions of windows.
        kind: Any = np.int32 if len(lengths) < 2**31 else np.int64
        order: Integers = np.arange(len(lengths), dtype=kind)
        if self.shuffle:
            rng.shuffle(order)
        order = order[:kept]
        if not self._by_length:
            return _by_group(order, groups)
        keys = -lengths[order]
        if groups is not None:  # Down and up in turn, so that lengths agree where two groups meet.
            keys = np.where(groups[order] % 2, -keys, keys)
        order = _by_group(order[np.argsort(keys, kind="stable")], groups)
        if not (self.shuffle and jitter):
            return order
        # Clips of equal length are mixed already. This mixes those whose lengths are all different.
        rows = np.minimum(float(self.frame_budget or np.inf) / lengths[order], self.rows)
        moves = rng.uniform(-1, 1, kept) * (_JITTER_BATCHES * rows + _JITTER_CLIPS)
        return _by_group(order[np.argsort(np.arange(kept) + moves, kind="stable")], groups)

    def _pack(self, lengths: Integers, order: Integers) -> Batches:
        """Fill each batch in turn."""
        budget, most = self.frame_budget, self.rows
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

"""Which clips share a batch."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gpuload import checks
from gpuload.index.types import Integers


@dataclass(frozen=True, slots=True, eq=False)
class Batches:
    """Batch ``i`` holds the clips at positions ``order[edges[i] : edges[i + 1]]``."""

    order: Integers
    edges: Integers

    def __len__(self) -> int:
        return len(self.edges) - 1

    def __iter__(self) -> Iterator[list[int]]:
        return (self.order[first:stop].tolist() for first, stop in pairwise(self.edges))

    def __getitem__(self, batch: int) -> Integers:
        return self.order[self.edges[batch] : self.edges[batch + 1]]

    def shapes(self, extents: Integers) -> Integers:
        """For each batch, its number of rows and then the largest of each of ``extents``."""
        largest = np.maximum.reduceat(extents[self.order], self.edges[:-1])
        return np.column_stack([np.diff(self.edges), largest])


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

    def batches(self, clips: int, rng: np.random.Generator) -> Batches:
        order = rng.permutation(clips) if self.shuffle else np.arange(clips)
        edges = np.minimum(np.arange(self.count(clips) + 1) * self.rows, clips)
        return Batches(order[: edges[-1]], edges)

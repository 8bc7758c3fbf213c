"""Sharing an epoch's batches among the ranks."""

from dataclasses import dataclass

import numpy as np

from gpuload.index.types import Integers
from gpuload.plan.batching import Batches, Batching
from gpuload.plan.randomness import Stream, generator

_FILLER = -1


@dataclass(frozen=True, slots=True, eq=False)
class Deal:
    """One epoch, for all ranks. Each rank works it out alone, and all get the same."""

    batches: Batches
    shapes: Integers
    """For each batch: rows, padded frames, and the largest of the clips' other extents."""
    steps: Integers
    """``[steps, ranks]``: which batch each rank takes."""

    def positions(self, step: int, rank: int) -> list[int]:
        """The clips that a rank takes at a step. There are none if they have run out."""
        batch = self.steps[step, rank]
        return [] if batch == _FILLER else self.batches[batch].tolist()

    def frames(self, lengths: Integers) -> tuple[int, float]:
        """The epoch's real frames, and the share of its ``B x T`` places that are padding."""
        real = int(lengths[self.batches.order].sum(dtype=np.int64))
        places = int(self.shapes[:, 0] @ self.shapes[:, 1])
        return real, 1 - real / places if places else 0.0


def deal(
    batching: Batching,
    extents: Integers,
    groups: Integers | None,
    steps: int,
    world_size: int,
    seed: int,
    epoch: int,
) -> Deal:
    """``extents`` has a row for each clip, which starts with its length."""
    rng = generator(seed, epoch, Stream.ORDER, 0)
    batches = batching.batches(extents[:, 0], groups, steps * world_size, rng)
    shapes = batches.shapes(extents)
    shapes[:, 1] = batching.padded(shapes[:, 1])
    order = np.arange(len(batches))
    if batching.shuffle:  # Every rank waits for the slowest, so a step's batches cost alike.
        order = rng.permutation(order)
        order = order[np.argsort(-shapes[order].prod(axis=1, dtype=float), kind="stable")]
    table = np.append(order, np.full(steps * world_size - len(order), _FILLER))
    table = table.reshape(steps, world_size)
    if batching.shuffle:
        table = rng.permuted(rng.permutation(table), axis=1)
    return Deal(batches, shapes, table)

"""Which of the training processes this one is."""

from typing import NamedTuple

from torch import distributed

from gpuload._common import checks


class Ranks(NamedTuple):
    rank: int
    world_size: int


def parse_ranks(rank: int | None, world_size: int | None) -> Ranks | None:
    checks.integer("rank", rank, minimum=0, optional=True)
    checks.integer("world_size", world_size, minimum=1, optional=True)
    if rank is None and world_size is None:
        return None
    if world_size is None or (rank is None and world_size > 1):
        raise ValueError("Give both rank and world_size, or neither to use torch.distributed's.")
    if (rank or 0) >= world_size:
        raise ValueError(f"rank must be from 0 to {world_size - 1} (world_size - 1), got {rank}.")
    return Ranks(int(rank or 0), int(world_size))


def current_ranks() -> Ranks:
    if distributed.is_available() and distributed.is_initialized():
        return Ranks(distributed.get_rank(), distributed.get_world_size())
    return Ranks(0, 1)

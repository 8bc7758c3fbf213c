"""The only source of random numbers."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    """These are kept apart, so that changing fps does not move the crops, or the reverse."""

    ORDER = 0
    FRAMES = 1
    CROP = 2


def generator(seed: int, epoch: int, stream: Stream, key: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(epoch, stream, key)))

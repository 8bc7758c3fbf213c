"""The only source of random numbers."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    """Kept apart, so that changing fps does not move the crops, nor the reverse."""

    ORDER = 0
    FRAMES = 1
    CROP = 2


def generator(seed: int, epoch: int, stream: Stream, position: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(epoch, stream, position)))

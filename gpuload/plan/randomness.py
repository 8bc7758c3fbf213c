"""The only source of random numbers."""

from enum import IntEnum

import numpy as np

NO_CHANCE = np.random.default_rng(0)
"""It serves where no draw can change the result, as a new one takes a tenth of a row's planning."""


class Stream(IntEnum):
    """These are kept apart, so that changing fps does not move the crops, or the reverse."""

    ORDER = 0
    FRAMES = 1
    CROP = 2
    AUGMENT = 3


def generator(
    seed: int, epoch: int, stream: Stream, key: int, view: int = 0
) -> np.random.Generator:
    """A clip's first view draws what the clip would draw if it had no others."""
    spawn_key = (epoch, stream, key, view) if view else (epoch, stream, key)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=spawn_key))

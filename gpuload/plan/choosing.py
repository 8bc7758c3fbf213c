"""Which clips an epoch takes. How they then share batches is up to ``packing``."""

from typing import Any, NamedTuple

import numpy as np

from gpuload.index.types import Integers


class Chunk(NamedTuple):
    """The places ``[start, stop)`` among the ``length`` frames that a clip would have whole."""

    step: int
    row: int
    start: int
    stop: int
    length: int


class Pick(NamedTuple):
    """One row of an epoch, before its frames and pixels are chosen."""

    clip_number: int
    """The clip's place among the loader's clips, which ``batch.indices`` shows."""
    random_key: int
    """With the seed and the epoch, this decides the row's window, box and flip."""
    view: int = 0
    """Which of the clip's adjacent rows it is, as ``batch.views`` shows."""
    chunk: Chunk | None = None

    def is_other_view_of(self, other: "Pick") -> bool:
        return self.view != other.view and self._replace(view=other.view) == other

    @property
    def is_first(self) -> bool:
        return self.chunk is None or self.chunk.start == 0

    @property
    def is_last(self) -> bool:
        return self.chunk is None or self.chunk.stop == self.chunk.length


def choose_clips(clips: int, rows: int, shuffle: bool, rng: np.random.Generator) -> Integers:
    """Return the clip's number for each of an epoch's ``rows``."""
    # This takes half the memory of int64, which counts with millions of windows.
    dtype: Any = np.int32 if clips < 2**31 else np.int64
    numbers: Integers = np.arange(clips, dtype=dtype)
    if shuffle:
        rng.shuffle(numbers)
    return numbers[:rows]

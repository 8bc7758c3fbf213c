"""Host memory for batches. Fresh pages cost about a tenth of the time of decoding small frames."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from gpuload._common.buffers import Bytes, lent
from gpuload.batch.layouts import Layout, shape_in, swapped, zero_padding

_MOST_WASTE = 4
"""Memory is used again only for a batch whose real frames fill this fraction of it, or more."""


class Recycler:
    """Keeps the memory of one batch that nothing refers to any more, for the next."""

    def __init__(self) -> None:
        self._spare: deque[Bytes] = deque(maxlen=1)

    def padded(
        self, shape: Sequence[int], extents: Sequence[Sequence[int]], layout: Layout = "BTCHW"
    ) -> Bytes:
        """Return ``[B, T, 3, H, W]``, which is 0 outside each row's frames, height and width."""
        size, real = math.prod(shape), 3 * sum(map(math.prod, extents))
        shape = shape_in(layout, shape)
        try:
            memory = self._spare.pop()
        except IndexError:
            memory = np.empty(0, np.uint8)
        if not size <= len(memory) <= _MOST_WASTE * real:
            del memory
            # Padding takes no pages here until it is touched.
            return swapped(lent(np.zeros(size, np.uint8), shape, self._spare), layout)
        video = swapped(lent(memory, shape, self._spare), layout)
        zero_padding(video, extents)
        return video

    def release(self) -> None:
        """Free the spare memory, and that of the batches made so far when they go."""
        self._spare = deque(maxlen=1)

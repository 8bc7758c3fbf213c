"""Packets as one read gives them, in one block of memory."""

from typing import NamedTuple

import numpy as np

from gpuload._common.buffers import Bytes, packet_buffers
from gpuload.index.types import Integers

_WORD = 4


class Block(NamedTuple):
    data: Bytes
    starts: Integers
    ends: Integers
    """Where each packet starts and ends. Audio may lie between them."""

    @classmethod
    def empty(cls, starts: Integers, ends: Integers) -> "Block":
        """Make room for these packets, and for one whole word after the last."""
        size = (int(ends.max()) // _WORD + 2) * _WORD
        return cls(packet_buffers.borrow(size), starts, ends)

    def packets(self) -> list[memoryview]:
        data, spans = self.data.data, zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        return [data[start:end] for start, end in spans]

    def with_zeros(self) -> Integers:
        """Return the places among the packets of all that may have eight zeros in a row.

        Those would fill an aligned word. One call looks for that in all the packets, which is
        several times as fast as a search in each, and leaves the GIL free.
        """
        edges = np.empty(2 * len(self.starts), np.intp)
        edges[::2], edges[1::2] = (self.starts + _WORD - 1) // _WORD, self.ends // _WORD
        least_words = np.minimum.reduceat(self.data.view(np.uint32), edges)[::2]
        places: Integers = (least_words == 0).nonzero()[0]
        return places

"""Which packets hold a set of frames, and the few large reads that fetch them."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuload.fetch.readers import SEEK_WORTH_BYTES, PacketReader
from gpuload.index import VideoIndex
from gpuload.index.types import SILENT, Integers

_MOST_READ_BYTES = 32 << 20
"""Bounds the packets in memory. A longer stretch takes several reads, with no seek between."""


class Spans(NamedTuple):
    """Span ``n`` is the packets ``[firsts[n], stops[n])``, from a keyframe on. It holds the
    frames ``[edges[n], edges[n + 1])`` of those that were asked for.
    """

    firsts: Integers
    stops: Integers
    edges: Integers


def starting_keyframes(index: VideoIndex, packets: Integers) -> Integers:
    """For each packet, the flagged keyframe that decoding must start from."""
    nth = index.keyframes.searchsorted(packets, side="right") - 1
    # A picture stored after a keyframe but shown before it may refer to the GOP before.
    nth -= index.order[packets] < index.order[index.keyframes[nth]]
    return index.keyframes[np.maximum(nth, 0)]


def spans_of(index: VideoIndex, frames: Integers) -> Spans:
    """``frames`` never go backwards. No two of the spans overlap."""
    packets = index.frame_packets[frames]
    firsts, stops = starting_keyframes(index, packets), packets + 1
    while index.has_silent_packets:  # One that follows may be the picture's second field.
        follows = (stops < len(index.order)) & (index.order.take(stops, mode="clip") == SILENT)
        if not follows.any():
            break
        stops += follows
    firsts, stops = np.minimum.accumulate(firsts[::-1])[::-1], np.maximum.accumulate(stops)
    edges = np.array([0, *((firsts[1:] >= stops[:-1]).nonzero()[0] + 1).tolist(), len(frames)])
    return Spans(firsts[edges[:-1]], stops[edges[1:] - 1], edges)


class Read:
    """Packets ``[first, stop)``. The first thread that needs any reads them all, for the rest."""

    def __init__(self, first: int, stop: int) -> None:
        self.first, self.stop = first, stop
        self._lock = threading.Lock()
        self._packets: list[memoryview] = []

    def packets(self, reader: PacketReader, first: int, stop: int) -> list[memoryview]:
        with self._lock:
            self._packets = self._packets or reader.read(self.first, self.stop)
        return self._packets[first - self.first : stop - self.first]


def plan_reads(index: VideoIndex, parts: Sequence[Spans]) -> list[list[Read]]:
    """Return the reads for each of these successive parts, which share a read where they can.

    A gap between spans is read through unless it is worth a seek.
    """
    base, end = int(parts[0].firsts[0]), max(int(part.stops[-1]) for part in parts)
    offsets = np.append(0, index.sizes[base:end].cumsum(dtype=np.int64))

    def size(first: int, stop: int) -> int:
        return int(offsets[stop - base] - offsets[first - base])

    read, planned = Read(base, base), []
    for part in parts:
        own: dict[Read, None] = {}
        for first, stop in zip(part.firsts.tolist(), part.stops.tolist(), strict=True):
            if size(read.stop, first) <= SEEK_WORTH_BYTES:
                read.stop = max(read.stop, first)
            if first > read.stop or size(read.first, stop) > _MOST_READ_BYTES:
                read = Read(first, stop)
            read.stop, own[read] = max(read.stop, stop), None
        planned.append(list(own))
    return planned


def read_packets(
    reads: Sequence[Read], reader: PacketReader, first: int, stop: int
) -> list[memoryview]:
    """Take packets from the planned read that has them, if there is one."""
    for read in reads:
        if read.first <= first and stop <= read.stop:
            return read.packets(reader, first, stop)
    return reader.read(first, stop)

"""Which packets hold a set of frames, going by the index alone."""

from itertools import pairwise

import numpy as np

from gpuload._common import small_arrays
from gpuload.fetch.types import Span
from gpuload.index.keyframes import keyframes_between, packets_of, starting_keyframes
from gpuload.index.types import SILENT, Integers, VideoIndex
from gpuload.sources.locations import Url

MOST_HELD_BYTES = 32 << 20
"""This bounds the packets in memory. A longer clip takes several reads, with no seek between."""
_PIECE_BYTES = 8 << 20


def spans_of(index: VideoIndex, frames: Integers) -> list[Span]:
    """Return the spans that hold ``frames``, which ascend. No two of the spans overlap."""
    packets = packets_of(index, frames)
    firsts, stops = starting_keyframes(index, packets), packets + 1
    while index.has_silent_packets:  # One that follows may be the picture's second field.
        follows = (stops < len(index.order)) & (index.order.take(stops, mode="clip") == SILENT)
        if not follows.any():
            break
        stops += follows
    # A new span begins where no later frame needs a packet that an earlier one has reached.
    firsts, stops = np.minimum.accumulate(firsts[::-1])[::-1], np.maximum.accumulate(stops)
    breaks = (firsts[1:] >= stops[:-1]).nonzero()[0] + 1
    pictures = index.order[packets].tolist()
    edges = pairwise([0, *breaks.tolist(), len(frames)])
    return [Span(int(firsts[a]), int(stops[b - 1]), pictures[a:b]) for a, b in edges]


def has_long_gop(index: VideoIndex, first: int, stop: int) -> bool:
    """Whether the part of some GOP that lies in these packets is too long to hold."""
    sizes = index.sizes[first:stop]
    if small_arrays.total(sizes) <= MOST_HELD_BYTES:
        return False
    keyframes = keyframes_between(index, first, stop)
    return bool(np.add.reduceat(sizes, keyframes - first, dtype=np.int64).max() > MOST_HELD_BYTES)


def pieces_of(index: VideoIndex, span: Span) -> list[range]:
    """Return the span's packets as one range, or as several if it is too long to hold."""
    sizes = index.sizes[span.first : span.stop]
    if small_arrays.total(sizes) <= MOST_HELD_BYTES:
        return [range(span.first, span.stop)]
    # A packet with no picture stays with the next.
    may_end = np.flatnonzero(index.order[span.first : span.stop - 1] != SILENT)
    piece_bytes = MOST_HELD_BYTES if isinstance(index.path, Url) else _PIECE_BYTES
    filled = sizes.cumsum()[may_end] // piece_bytes
    stops = span.first + may_end[np.diff(filled, prepend=0) > 0] + 1
    return [range(a, b) for a, b in pairwise([span.first, *stops.tolist(), span.stop])]

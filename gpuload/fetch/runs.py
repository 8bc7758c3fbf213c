"""Choosing the packets that a set of frames needs."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpuload.fetch.readers import open_reader
from gpuload.fetch.spans import Read, Spans, read_packets, spans_of
from gpuload.index import VideoIndex
from gpuload.index.bitstream import Entry, read_picture
from gpuload.index.types import Integers

_this_thread = threading.local()


class Run(NamedTuple):
    """Packets that a fresh decoder can take, from a keyframe up to the last wanted picture."""

    packets: list[memoryview]
    order: list[int]
    """Each packet's ``VideoIndex.order``, which names its picture."""
    wanted: list[int]
    """The values of ``order`` that were asked for, ascending."""
    keyframes: set[int]
    """The values of ``order`` that the container flags as keyframes."""


def cut(
    index: VideoIndex, frames: Integers, entry: Entry, reads: Sequence[Read] = ()
) -> Iterator[Run]:
    """Read the runs that hold ``frames`` (unique, ascending), each from an ``entry`` or better."""
    start = time.perf_counter()
    pictures = index.order[index.frame_packets[frames]].tolist()
    with open_reader(index) as reader:
        read = partial(read_packets, reads, reader)
        for first, packets, held in _from_entries(read, index, spans_of(index, frames), entry):
            stop = first + len(packets)
            order, wanted = index.order[first:stop].tolist(), pictures[held]
            flagged = index.keyframes[slice(*index.keyframes.searchsorted([first, stop]))]
            kept = _needed(index, packets, order, set(wanted))
            _this_thread.reading_s = seconds_reading() + time.perf_counter() - start
            yield Run(
                [packets[number] for number in kept],
                [order[number] for number in kept],
                wanted,
                set(index.order[flagged].tolist()),
            )
            start = time.perf_counter()


def seconds_reading() -> float:
    """How long the calling thread has spent in :func:`cut`, all told."""
    return float(getattr(_this_thread, "reading_s", 0))


def _from_entries(
    read: Callable[[int, int], list[memoryview]], index: VideoIndex, spans: Spans, entry: Entry
) -> Iterator[tuple[int, list[memoryview], slice]]:
    """Yield the first packet's number, the packets, and which of the frames they hold.

    A span is read from further back while its keyframe is not what it claims. If that reaches
    the span before, the two become one, so that no packet is decoded twice.
    """
    firsts, stops, edges = (column.tolist() for column in spans)
    begin, end, held = 0, 0, slice(0)
    run: list[memoryview] = []
    for first, stop, (a, b) in zip(firsts, stops, pairwise(edges), strict=True):
        packets = read(first, stop)
        while first > index.keyframes[0] and read_picture(index.stream, packets[0]).entry < entry:
            earlier = int(index.keyframes[np.searchsorted(index.keyframes, first) - 1])
            if earlier < end:
                run += (read(end, first) if end < first else []) + packets
                first, packets, a, run = begin, run, held.start, []
                break
            packets[:0] = read(earlier, first)
            first = earlier
        if run:
            yield begin, run, held
        begin, end, run, held = first, stop, packets, slice(a, b)
    yield begin, run, held


def _needed(
    index: VideoIndex, packets: list[memoryview], order: list[int], wanted: set[int]
) -> list[int]:
    """The numbers of the packets whose pictures are wanted or may be referenced."""
    pictures = [read_picture(index.stream, packet) for packet in packets]
    if index.has_silent_packets:
        return list(range(len(packets)))
    top_layer = max(picture.layer for picture in pictures)
    return [
        number
        for number, picture in enumerate(pictures)
        if order[number] in wanted or not picture.disposable or picture.layer < top_layer
    ]

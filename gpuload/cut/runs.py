"""Choosing the packets that a set of frames needs."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpuload.cut.readers import open_reader
from gpuload.cut.spans import Read, read_packets, spans_of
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
    spans = spans_of(index, frames)
    firsts, stops, edges = (column.tolist() for column in spans)
    pictures = index.order[index.frame_packets[frames]].tolist()
    with open_reader(index) as reader:
        read = partial(read_packets, reads, reader)
        for keyframe, stop, (a, b) in zip(firsts, stops, pairwise(edges), strict=True):
            first, packets = _read_from_entry(read, index, keyframe, stop, entry)
            order, wanted = index.order[first:stop].tolist(), pictures[a:b]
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


def _read_from_entry(
    read: Callable[[int, int], list[memoryview]],
    index: VideoIndex,
    first: int,
    stop: int,
    entry: Entry,
) -> tuple[int, list[memoryview]]:
    """Read ``[first, stop)``, and further back while the keyframe is not what it claims."""
    packets = read(first, stop)
    while first > index.keyframes[0] and read_picture(index.stream, packets[0]).entry < entry:
        earlier = int(index.keyframes[np.searchsorted(index.keyframes, first) - 1])
        packets[:0] = read(earlier, first)
        first = earlier
    return first, packets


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

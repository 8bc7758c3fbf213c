"""Choosing the packets that a set of frames needs."""

import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuload.cut.readers import PacketReader, open_reader
from gpuload.index import VideoIndex
from gpuload.index.bitstream import Entry, read_picture
from gpuload.index.types import SILENT, Integers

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


def starting_keyframes(index: VideoIndex, packets: Integers) -> Integers:
    """For each packet, the flagged keyframe that decoding must start from."""
    nth = np.searchsorted(index.keyframes, packets, side="right") - 1
    # A picture stored after a keyframe but shown before it may refer to the GOP before.
    nth -= index.order[packets] < index.order[index.keyframes[nth]]
    return index.keyframes[np.maximum(nth, 0)]


def cut(index: VideoIndex, frames: Integers, entry: Entry) -> Iterator[Run]:
    """Read the runs that hold ``frames`` (unique, ascending), each from an ``entry`` or better."""
    start = time.perf_counter()
    with open_reader(index) as reader:
        for first, last, wanted in _spans(index, index.frame_packets[frames]):
            first, packets = _read_from_entry(reader, index, first, last, entry)
            order = index.order[first : last + 1].tolist()
            flagged = index.keyframes[slice(*index.keyframes.searchsorted([first, last + 1]))]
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


def _spans(index: VideoIndex, packets: Integers) -> list[tuple[int, int, list[int]]]:
    """Return the first packet, last packet and wanted pictures of each run."""
    spans: list[tuple[int, int, list[int]]] = []
    starts = starting_keyframes(index, packets)
    for first, last in zip(starts.tolist(), packets.tolist(), strict=True):
        picture = int(index.order[last])
        while last + 1 < len(index.order) and index.order[last + 1] == SILENT:
            last += 1  # It may be this picture's second field.
        if spans and first <= spans[-1][1]:
            first, end, wanted = spans.pop()
            last = max(last, end)
        else:
            wanted = []
        wanted.append(picture)
        spans.append((first, last, wanted))
    return spans


def _read_from_entry(
    reader: PacketReader, index: VideoIndex, first: int, last: int, entry: Entry
) -> tuple[int, list[memoryview]]:
    """Read ``first`` to ``last``, and further back while the keyframe is not what it claims."""
    packets = reader.read(first, last + 1)
    while first > index.keyframes[0] and read_picture(index.stream, packets[0]).entry < entry:
        earlier = int(index.keyframes[np.searchsorted(index.keyframes, first) - 1])
        packets[:0] = reader.read(earlier, first)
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

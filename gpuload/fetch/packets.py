"""Carrying out a request: reading its packets, and keeping only those that a decoder needs."""

from collections.abc import Iterable
from concurrent.futures import CancelledError
from threading import Event

from gpuload.fetch.cuts import whole_cut
from gpuload.fetch.readers import PacketReader, open_reader
from gpuload.fetch.requests import requests_for
from gpuload.fetch.types import DecodeTask, Fetched, PacketRun, Request, RowPart, Span
from gpuload.index.bitstream import (
    NEVER_WRITE_ZEROS,
    Entry,
    check_for_holes,
    picture_reader,
    read_picture,
)
from gpuload.index.types import StreamInfo, VideoFile, VideoIndex


def fetch(request: Request, index: VideoIndex, stopping: Event | None = None) -> Fetched:
    """Once ``stopping`` is set, this raises ``CancelledError`` in place of its next read."""
    with open_reader(index) as reader:
        packets = _Packets(reader, index.stream, stopping)
        for read in request.reads:
            packets.between(read.start, read.stop)
        tasks = {}
        for cut in request.cuts:
            spans = _from_true_entries(cut.spans, request.entry, index, packets)
            tasks[cut] = DecodeTask(cut, [_pruned(span, index, packets) for span in spans])
    return Fetched(tasks, packets.size)


def fetch_alone(part: RowPart, file: VideoFile, index: VideoIndex, entry: Entry) -> DecodeTask:
    """Fetch one part as one cut, however long it is."""
    cut = whole_cut([part], file, index)
    (request,) = requests_for([cut], index, entry)
    return fetch(request, index).tasks[cut]


class _Packets:
    """Reads each packet when it is first asked for, and keeps it for the request's other cuts."""

    def __init__(self, reader: PacketReader, stream: StreamInfo, stopping: Event | None) -> None:
        self._reader, self._stream, self._stopping = reader, stream, stopping
        self._held: dict[int, memoryview] = {}
        self._with_zeros: set[int] = set()
        self.size = 0
        """A packet keeps all of its read in memory, with any audio that lies between packets."""

    def between(self, first: int, stop: int) -> list[memoryview]:
        if missing := [number for number in range(first, stop) if number not in self._held]:
            if self._stopping and self._stopping.is_set():
                raise CancelledError
            self._read(missing[0], missing[-1] + 1)
        return [self._held[number] for number in range(first, stop)]

    def check(self, numbers: Iterable[int]) -> None:
        """Raise if a part of one of these packets has been overwritten with zeros."""
        for number in self._with_zeros.intersection(numbers):
            check_for_holes(self._stream, self._held[number])

    def _read(self, first: int, stop: int) -> None:
        for block in self._reader.read(first, stop):
            self._held.update(enumerate(block.packets(), first))
            if self._stream.codec in NEVER_WRITE_ZEROS:
                self._with_zeros.update((block.with_zeros() + first).tolist())
            self.size += len(block.data)
            first += len(block.starts)


def _from_true_entries(
    spans: list[Span], entry: Entry, index: VideoIndex, packets: _Packets
) -> list[Span]:
    """Start each span further back for as long as its keyframe is less than an ``entry``.

    If that reaches into the span before, the two become one, so that no packet is decoded twice.
    """
    mended: list[Span] = []
    for first, stop, wanted in spans:
        previous_stop = mended[-1].stop if mended else 0
        while first > index.keyframes[0] and first >= previous_stop:
            (keyframe,) = packets.between(first, first + 1)
            if read_picture(index.stream, keyframe).entry >= entry:
                break
            first = int(index.keyframes[index.keyframes.searchsorted(first) - 1])
        if first < previous_stop:
            previous = mended.pop()
            first, wanted = previous.first, previous.wanted + wanted
        mended.append(Span(first, stop, wanted))
    return mended


def _pruned(span: Span, index: VideoIndex, packets: _Packets) -> PacketRun:
    """Leave out the pictures that are not wanted, and that no other picture can refer to."""
    data, order = packets.between(span.first, span.stop), index.order[span.first : span.stop]
    pictures = list(map(picture_reader(index.stream), data))
    top_layer, wanted = max(picture.layer for picture in pictures), set(span.wanted)
    kept = [
        place
        for place, (number, picture) in enumerate(zip(order.tolist(), pictures, strict=True))
        if not picture.disposable
        or picture.layer < top_layer
        or number in wanted
        or index.has_silent_packets
    ]
    packets.check(span.first + place for place in kept)
    first_key, stop_key = index.keyframes.searchsorted([span.first, span.stop])
    keyframes = set(index.order[index.keyframes[first_key:stop_key]].tolist())
    set_ups = [number for number, place in enumerate(kept) if pictures[place].may_set_up]
    own = [data[place] for place in kept]
    return PacketRun(own, order[kept].tolist(), span.wanted, keyframes, set_ups)

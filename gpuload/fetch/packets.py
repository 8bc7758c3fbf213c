"""Carrying out a request: reading its packets, and keeping only those that a decoder needs."""

from collections.abc import Iterator
from functools import partial
from threading import Event

from gpuload.fetch.cuts import whole_cut
from gpuload.fetch.entries import from_true_entries
from gpuload.fetch.held import HeldPackets
from gpuload.fetch.pictures import fetch_pictures
from gpuload.fetch.readers import open_reader
from gpuload.fetch.requests import requests_for
from gpuload.fetch.runs import run_of
from gpuload.fetch.spans import has_long_gop, pieces_of
from gpuload.fetch.types import Cut, DecodeTask, Fetched, PacketRun, Request, RowPart, Span
from gpuload.index.bitstream import Entry
from gpuload.index.types import VideoFile, VideoIndex


def fetch(request: Request, index: VideoIndex, stopping: Event | None = None) -> Fetched:
    """Once ``stopping`` is set, this raises ``CancelledError`` in place of its next read."""
    if index.pictures:
        return fetch_pictures(request, index, index.pictures.names)
    with open_reader(index) as reader:
        packets = HeldPackets(reader, index.stream, stopping)
        for read in request.reads:
            packets.hold(read.start, read.stop)
        tasks = {}
        for cut in request.cuts:
            spans = from_true_entries(cut.spans, request.entry, index, packets)
            runs = [_begin(span, cut, index, packets, stopping) for span in spans]
            tasks[cut] = DecodeTask(cut, runs)
    return Fetched(tasks, packets.size)


def fetch_alone(part: RowPart, file: VideoFile, index: VideoIndex, entry: Entry) -> DecodeTask:
    """Fetch one part as one cut, however long it is."""
    cut = whole_cut([part], file, index)
    (request,) = requests_for([cut], index, entry)
    return fetch(request, index).tasks[cut]


def _begin(
    span: Span, cut: Cut, index: VideoIndex, packets: HeldPackets, stopping: Event | None
) -> PacketRun:
    """Dividing rows into cuts bounds a span, unless its GOP is long or it starts further back."""
    if span in cut.spans and not has_long_gop(index, span.first, span.stop):
        return run_of(span, range(span.first, span.stop), index, packets)
    first, *later = pieces_of(index, span)
    run = run_of(span, first, index, packets)
    return run._replace(rest=partial(_read_on, span, later, index, stopping)) if later else run


def _read_on(
    span: Span, pieces: list[range], index: VideoIndex, stopping: Event | None
) -> Iterator[PacketRun]:
    with open_reader(index) as reader:
        for piece in pieces:
            yield run_of(span, piece, index, HeldPackets(reader, index.stream, stopping))

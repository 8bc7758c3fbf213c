"""The packet table of an MP4 or MOV file, from its header alone.

FFmpeg has already read the sample tables and applied the edit list. It does not expose the
offsets from decoding time to display time, so those are read from the ``ctts`` box here.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import av
import numpy as np

from gpuload.index.framing import Readable
from gpuload.index.types import Damage, Integers, PacketTable
from gpuload.sources.files import SourceFile
from gpuload.sources.remote.buffered import BufferedFile

_Span = tuple[int, int]

_HELD_BYTES = 32 << 10
_HEADER_SHARE = 0.1
"""If no more than this follows the packets, it is taken to be all header."""
_FIRST_PACKETS_BYTES = 32 << 10


class Demuxed(NamedTuple):
    """What FFmpeg says of a packet."""

    pos: int | None
    size: int
    pts: int | None


def read_tables(
    file: Readable, stream: av.VideoStream, head: Sequence[Demuxed]
) -> PacketTable | None:
    """Return the table, or ``None`` if only a packet scan can be trusted.

    ``head`` holds the first packets as FFmpeg demuxed them, and the table must agree with it.
    """
    size = file.size()
    movie = _find(file, (0, size), b"moov")
    file = _WithHeader(file, movie)
    boxes = _sample_table(file, movie, stream.id)
    if b"stts" not in boxes or _words(file, boxes.get(b"stsd", (0, 0)))[1:2].tolist() != [1]:
        return None  # Several sample descriptions mean several decoder configurations.
    if file.read_at(boxes[b"stsd"][0] + 12, 4) == b"encv":
        return None  # It is encrypted, although perhaps not at its start.
    durations = _runs(file, boxes[b"stts"])
    count = len(stream.index_entries)
    if durations[:, 0].sum() != count or count < len(head):
        return None  # Fragmented, or the edit list drops or repeats samples.
    offsets = _runs(file, boxes[b"ctts"]) if b"ctts" in boxes else np.array([[count, 0]])
    if offsets[:, 0].sum() != count or offsets[:, 0].min() < 0:
        return None

    entries = ((e.pos, e.size, e.timestamp, e.flags) for e in stream.index_entries)
    positions, sizes, dts, flags = np.fromiter(entries, (np.int64, 4), count).T
    if sizes.min() <= 0 or (np.diff(positions) <= 0).any() or head[0].pts is None:
        return None
    pts = dts + np.repeat(offsets[:, 1], offsets[:, 0])
    pts += head[0].pts - pts[0]
    for number, packet in enumerate(head):
        if packet != (positions[number], sizes[number], pts[number]):
            return None
    missing = np.flatnonzero(positions + sizes > size)
    reason = f"truncated: it has {count - len(missing):,} of a stated {count:,} frames"
    return PacketTable(
        positions=positions.copy(),
        sizes=sizes.astype(np.int32),
        pts=pts,
        dts=dts,
        keyframe=flags & 1 != 0,
        discard=flags & 2 != 0,
        last_duration=int(durations[-1, 1]),
        damage=Damage(int(missing[0]), reason) if len(missing) else None,
        direct=True,
    )


def expect_tables(file: SourceFile) -> SourceFile:
    """Fetch a remote MP4's header in one request, where FFmpeg's reads would take several."""
    if not isinstance(file, BufferedFile):
        return file
    if file.read_at(4, 4) == b"ftyp":
        size = file.size()
        for name, (start, end) in boxes_in(file, (0, size)):
            if name == b"mdat" and size - end < end * _HEADER_SHARE:
                file.expect([range(end, size)])
            elif name == b"moov":
                file.expect([range(start, end + _FIRST_PACKETS_BYTES)])
                break
    file.seek(0)
    return file


class _WithHeader:
    """It holds the start of the header, whose many small boxes would each take a read."""

    def __init__(self, file: Readable, movie: _Span) -> None:
        self._file, self._start = file, movie[0]
        self._held = file.read_at(self._start, min(movie[1] - self._start, _HELD_BYTES))

    def size(self) -> int:
        return self._file.size()

    def read_at(self, position: int, count: int) -> bytes:
        start = position - self._start
        if 0 <= start <= len(self._held) - count:
            return self._held[start : start + count]
        return self._file.read_at(position, count)


def _sample_table(file: Readable, movie: _Span, track_id: int) -> dict[bytes, _Span]:
    """Return the boxes in a track's ``stbl``, or none if there is no such track."""
    for track in (body for name, body in boxes_in(file, movie) if name == b"trak"):
        header = _words(file, _find(file, track, b"tkhd"))
        if len(header) > 5 and header[5 if header[0] >> 24 else 3] == track_id:  # By box version.
            return dict(boxes_in(file, _find(file, track, b"mdia", b"minf", b"stbl")))
    return {}


def _find(file: Readable, span: _Span, *path: bytes) -> _Span:
    for wanted in path:
        span = next((body for name, body in boxes_in(file, span) if name == wanted), (0, 0))
    return span


def boxes_in(file: Readable, span: _Span) -> Iterator[tuple[bytes, _Span]]:
    """Yield the name and body of each box in ``span``, up to the first that does not fit."""
    position, end = span
    while position + 8 <= end:
        header = file.read_at(position, 16)
        size, body = int.from_bytes(header[:4]) or end - position, position + 8
        if size == 1:
            size, body = int.from_bytes(header[8:]), position + 16
        if not body <= position + size <= end:
            return
        yield header[4:8], (body, position + size)
        position += size


def _words(file: Readable, span: _Span) -> Integers:
    data = file.read_at(span[0], span[1] - span[0])
    return np.frombuffer(data, ">i4", len(data) // 4).astype(np.int64)


def _runs(file: Readable, span: _Span) -> Integers:
    """Read a box of (count, value) pairs, which follow a version word and their number."""
    words = _words(file, span)[2:]
    return words[: len(words) // 2 * 2].reshape(-1, 2)

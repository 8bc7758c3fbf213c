"""Wrapping a cut in a small in-memory MP4, for the decoders that take only containers.

decord and DALI both misread users' own containers, so they get one with no edit list, small
dense timestamps, and only its first packet flagged as a keyframe, so that they never seek.

The boxes are written here because PyAV's muxer cannot be given a stream's extradata without the
source container open, and opening a long file costs more than decoding a short clip.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuload._common.buffers import Bytes, packet_buffers
from gpuload.fetch.spans import MOST_HELD_BYTES
from gpuload.fetch.types import PacketRun
from gpuload.index.summary import Traits
from gpuload.index.types import StreamInfo

_SAMPLE_ENTRIES = {
    "h264": (b"avc1", b"avcC"),
    "hevc": (b"hvc1", b"hvcC"),
    "vp9": (b"vp09", b"vpcC"),
}

_RATE = 25
_IDENTITY = struct.pack(">9i", 1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)
_UNSPECIFIED = 2


class Mp4(NamedTuple):
    data: Bytes
    wanted: list[int]
    """The wanted frames' numbers in this MP4, ascending."""
    packets: list[memoryview]


def refusal(traits: Traits) -> str | None:
    """Say why a reader that numbers frames by counting them could misread this file's cuts."""
    if traits.stream.codec not in _SAMPLE_ENTRIES:
        return f"the codec is {traits.stream.codec}"
    if not traits.closed_gops:
        return "it has open GOPs or intra refresh"
    if traits.has_silent_packets:
        return "it has packets that show no frame"
    return None


def drawback(traits: Traits) -> str | None:
    """Say why this file's cuts would be far larger as MP4s, or less safe, than as bare packets."""
    is_unstated = traits.stream.codec == "hevc" and not traits.stream.reorder_depth
    if is_unstated and traits.is_reordered:  # PyAV checks the order.
        return "its pictures are reordered, which its first header rules out"
    if traits.has_unflagged_keyframes:
        return "its closed GOPs are long, and have plain I pictures to start from"
    if traits.gop_bytes > MOST_HELD_BYTES:
        return f"it has a GOP of more than {MOST_HELD_BYTES >> 20} MiB"
    return None


def wrap(stream: StreamInfo, runs: Sequence[PacketRun], *, bookend: bool = False) -> Mp4:
    """Join runs that each start at a clean entry, from a file that has no :func:`refusal`.

    With ``bookend``, the last picture is the same as the first.
    """
    packets: list[memoryview] = []
    ranks: list[int] = []  # Each packet's place in the order of display.
    wanted: list[int] = []
    for run in runs:
        rank = {picture: len(packets) + n for n, picture in enumerate(sorted(run.order))}
        ranks += [rank[picture] for picture in run.order]
        wanted += [rank[picture] for picture in run.wanted]
        packets += run.packets
    if bookend and len(packets) > 1:
        ranks.append(len(packets))
        packets.append(packets[0])

    sizes = [len(packet) for packet in packets]
    head = _box(b"ftyp", b"isom", bytes(4), b"isom")
    head += struct.pack(">I4sQ", 1, b"mdat", 16 + sum(sizes))
    movie = _movie(stream, len(sizes), _sample_table(stream, sizes, ranks, len(head)))
    pieces = [
        np.frombuffer(piece, np.uint8) for piece in (memoryview(head), *packets, memoryview(movie))
    ]
    data = packet_buffers.borrow(sum(map(len, pieces)))
    return Mp4(np.concatenate(pieces, out=data), wanted, packets)


def _box(name: bytes, *parts: bytes) -> bytes:
    body = b"".join(parts)
    return struct.pack(">I4s", 8 + len(body), name) + body


def _words(*values: int) -> bytes:
    return struct.pack(f">{len(values)}I", *values)


def _sample_table(stream: StreamInfo, sizes: list[int], ranks: list[int], offset: int) -> bytes:
    count = len(sizes)
    delays = np.array(ranks) - np.arange(count)
    offsets = np.stack([np.ones_like(delays), delays - delays.min()], axis=1).astype(">u4")
    return _box(
        b"stbl",
        _box(b"stsd", _words(0, 1), _sample_entry(stream)),
        _box(b"stts", _words(0, 1, count, 1)),
        _box(b"ctts", _words(0, count), offsets.tobytes()) if delays.any() else b"",
        _box(b"stss", _words(0, 1, 1)),
        _box(b"stsc", _words(0, 1, 1, count, 1)),
        _box(b"stsz", _words(0, 0, count, *sizes)),
        _box(b"stco", _words(0, 1, offset)),
    )


def _sample_entry(stream: StreamInfo) -> bytes:
    name, config_name = _SAMPLE_ENTRIES[stream.codec]
    color = (_UNSPECIFIED, _UNSPECIFIED, stream.colorspace)  # Primaries, transfer, matrix.
    config = stream.extradata
    if stream.codec == "vp9":  # Version 1, profile 0, no level, 8 bits, 4:2:0.
        config = struct.pack(">B3x6BH", 1, 0, 0, 0x82 | stream.full_range, *color, 0)
    return _box(
        name,
        struct.pack(">6xH16x2H", 1, stream.width, stream.height),
        struct.pack(">2I4xH32xHh", 72 << 16, 72 << 16, 1, 24, -1),
        _box(config_name, config),
        _box(b"colr", b"nclx", struct.pack(">3HB", *color, stream.full_range << 7)),
    )


def _movie(stream: StreamInfo, count: int, sample_table: bytes) -> bytes:
    data_here = _box(b"dinf", _box(b"dref", _words(0, 1), _box(b"url ", _words(1))))
    media = _box(
        b"mdia",
        _box(b"mdhd", _words(0, 0, 0, _RATE, count, 0x55C4 << 16)),  # Language "und".
        _box(b"hdlr", _words(0, 0), b"vide", bytes(13)),
        _box(b"minf", _box(b"vmhd", _words(1, 0, 0)), data_here, sample_table),
    )
    size = _words(stream.width << 16, stream.height << 16)
    track_header = _box(b"tkhd", _words(3, 0, 0, 1, 0, count, 0, 0, 0, 0), _IDENTITY, size)
    header = _words(0, 0, 0, _RATE, count, 1 << 16, 1 << 24, 0, 0) + _IDENTITY + bytes(24)
    return _box(b"moov", _box(b"mvhd", header, _words(2)), _box(b"trak", track_header, media))

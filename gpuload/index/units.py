"""Dividing a packet of H.264, HEVC or MPEG video into its units, and putting units together."""

import re
from collections.abc import Iterable

from gpuload._common.errors import BadVideoError
from gpuload.index.types import StreamInfo

NAL_CODECS = ("h264", "hevc")
MPEG_CODECS = ("mpeg1video", "mpeg2video", "mpeg4")

START_CODE = b"\0\0\0\1"
_SHORT_START_CODE = re.compile(b"\0\0\1")


def length_size(stream: StreamInfo) -> int:
    """The bytes in each H.264 or HEVC unit's length, or 0 if start codes divide the units."""
    record, at = stream.extradata, 4 if stream.codec == "h264" else 21
    if len(record) <= max(at, 6) or record.startswith((b"\0\0\1", START_CODE)):
        return 0
    return (record[at] & 3) + 1


def nal_units(data: memoryview, size_bytes: int) -> list[memoryview]:
    """Return the non-empty units of a packet. ``size_bytes=0`` splits at start codes."""
    if not size_bytes:
        starts = [match.end() for match in _SHORT_START_CODE.finditer(data)]
        ends = [start - 3 for start in starts[1:]] + [len(data)]
        return [data[a:b] for a, b in zip(starts, ends, strict=False) if b > a]
    units, position, end = [], 0, len(data)
    while position + size_bytes < end:
        size = int.from_bytes(data[position : position + size_bytes])
        if not size and position and not bytes(data[position:]).strip(b"\0"):
            break  # The rest is padding.
        position += size_bytes
        if not 0 < size <= end - position:
            raise BadVideoError("a packet is damaged (bad NAL unit length). Replace the file.")
        units.append(data[position : position + size])
        position += size
    return units


def packet_of(units: Iterable[bytes], size_bytes: int) -> bytes:
    """Do the reverse of :func:`nal_units`."""
    if not size_bytes:
        return b"".join(START_CODE + unit for unit in units)
    return b"".join(len(unit).to_bytes(size_bytes) + unit for unit in units)


def unescaped(unit: bytes | memoryview) -> bytes:
    """Remove the bytes that an encoder adds to break up runs of zeros."""
    return bytes(unit).replace(b"\0\0\3", b"\0\0")


def is_sequence_header(codec: str, unit: bytes | memoryview) -> bool:
    """Whether a unit of H.264 or HEVC is a sequence parameter set."""
    return unit[0] & 31 == 7 if codec == "h264" else unit[0] >> 1 & 63 == 33


def is_parameter_set(codec: str, unit: bytes | memoryview) -> bool:
    """Whether a unit of H.264 or HEVC is a video, sequence or picture parameter set."""
    return unit[0] & 31 in (7, 8) if codec == "h264" else unit[0] >> 1 & 63 in (32, 33, 34)


def is_slice(codec: str, unit: bytes | memoryview) -> bool:
    """Whether a unit of H.264 or HEVC is a part of a picture."""
    return 1 <= unit[0] & 31 <= 5 if codec == "h264" else unit[0] >> 1 & 63 < 32

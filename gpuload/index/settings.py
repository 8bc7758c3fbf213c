"""Noticing a packet that gives the decoder a new picture size, or other new settings."""

from gpuload.index import av1
from gpuload.index.bits import Bits
from gpuload.index.types import StreamInfo
from gpuload.index.units import is_sequence_header, length_size, nal_units

_AV1_RECORD_BYTES = 4
_MPEG2_SEQUENCE_HEADER = 0xB3
_MPEG4_LAYER_HEADERS = range(0x20, 0x30)


def changes_settings(stream: StreamInfo, data: memoryview) -> bool:
    """Whether a packet, of a codec that a GPU decodes, departs from how the stream began."""
    if stream.codec == "vp9":
        return _vp9_size(data) not in (None, (stream.width, stream.height))
    if stream.codec == "av1":
        try:
            first = av1.picture_settings(memoryview(stream.extradata)[_AV1_RECORD_BYTES:])
            return not av1.picture_settings(data) <= first
        except EOFError:
            return True
    return any(
        bytes(header).rstrip(b"\0") not in stream.extradata for header in _headers(stream, data)
    )


def _headers(stream: StreamInfo, data: memoryview) -> list[memoryview]:
    if stream.codec == "mpeg2video":  # The size is at the start, and the rest may change freely.
        return [unit[:4] for unit in nal_units(data, 0) if unit[0] == _MPEG2_SEQUENCE_HEADER]
    if stream.codec == "mpeg4":
        return [unit for unit in nal_units(data, 0) if unit[0] in _MPEG4_LAYER_HEADERS]
    units = nal_units(data, length_size(stream))
    return [unit for unit in units if is_sequence_header(stream.codec, unit)]


def _vp9_size(data: memoryview) -> tuple[int, int] | None:
    """The width and height in a frame's header, unless it takes them from an earlier frame."""
    take = Bits(bytes(data[:16]).ljust(16, b"\0")).take
    take(2)  # The marker.
    profile = take(1) + 2 * take(1)
    take(profile == 3)
    if take(1):  # It shows an earlier frame again.
        return None
    inter, shown, resilient = take(1), take(1), take(1)
    if not inter:
        take(24 + (profile >= 2))  # The sync code, and the bit depth.
        rgb = take(3) == 7
        take(profile % 2 if rgb else 1 + 3 * (profile % 2))  # Range and subsampling.
    elif not shown and take(1):  # An intra-only frame, which no player shows.
        return None
    else:
        take(2 * (not resilient) + 20)  # Which frames it refers to and replaces.
        if any(take(1) for _ in range(3)):
            return None
    return take(16) + 1, take(16) + 1

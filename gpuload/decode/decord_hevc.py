"""What makes decord's old HEVC decoder, once it is strict, refuse the same packets as PyAV's."""

from collections.abc import Iterator
from functools import partial

import av

from gpuload.fetch.types import PacketRun
from gpuload.index.decoders import new_decoder, numbered_packet
from gpuload.index.types import StreamInfo
from gpuload.index.units import length_size, nal_units, packet_of

_TRAILING = 1
_INTER_PICTURES = range(10)
_PARAMETER_SETS = (32, 33, 34)
_FILLER = 38
_SEI = (39, 40)

_SLICE_HEADER_BYTES = 250
"""Hardly any header is longer, and one that is only costs a second decode."""


def without_sei(stream: StreamInfo, runs: list[PacketRun]) -> list[PacketRun]:
    """Turn SEI into filler. No picture depends on it, but a bad one would fail a strict decoder."""
    hide = partial(_hide_sei, length_size(stream))
    return [run._replace(packets=list(map(hide, run.packets))) for run in runs]


def has_doubtful_header(stream: StreamInfo, runs: list[PacketRun]) -> bool:
    """Let PyAV, which checks them more closely, read the pictures' headers in one call."""
    size_bytes = length_size(stream)
    packets = (packet for run in runs for packet in run.packets)
    headers = (header for packet in packets for header in _headers(packet, size_bytes))
    framed = packet_of(headers, size_bytes)
    if not framed:
        return False
    decoder = new_decoder(stream)
    decoder.skip_frame = "NONKEY"  # It reads a picture's header before it skips the picture.
    try:
        decoder.decode(numbered_packet(stream, 0, framed, is_keyframe=False))
    except av.FFmpegError:
        return True
    return False


def _hide_sei(size_bytes: int, packet: memoryview) -> memoryview:
    if any(_kind(unit) in _SEI for unit in nal_units(packet, size_bytes)):
        packet = memoryview(bytearray(packet))  # Another cut may share the original.
        for unit in nal_units(packet, size_bytes):
            if _kind(unit) in _SEI:
                unit[0] = _FILLER << 1
    return packet


def _headers(packet: memoryview, size_bytes: int) -> Iterator[bytes]:
    """Keyframes are left out, as they would be decoded, and so is every slice but the first."""
    for unit in nal_units(packet, size_bytes):
        if _kind(unit) in _PARAMETER_SETS:
            yield bytes(unit)
        elif _kind(unit) in _INTER_PICTURES and len(unit) > 2 and unit[2] & 128:
            # The kinds that no picture refers to would be skipped unread.
            yield bytes([_TRAILING << 1]) + unit[1:_SLICE_HEADER_BYTES]


def _kind(unit: memoryview) -> int:
    return unit[0] >> 1

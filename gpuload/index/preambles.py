"""What a decoder that starts at a keyframe has missed in the packets before it.

A stream may give new headers once, as after two files are joined, and rely on them from then on.
FFmpeg also looks for the encoder's name, in the first packet, to copy that encoder's faults.
"""

import re
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from gpuload.index.bits import Bits
from gpuload.index.sequence import hevc_sequence_number, parameter_sets
from gpuload.index.types import Preamble, StreamInfo
from gpuload.index.units import (
    MPEG_CODECS,
    NAL_CODECS,
    is_parameter_set,
    length_size,
    nal_units,
    packet_of,
    unescaped,
)

_Name = tuple[int, int]
"""A header's type and number. It stays in force until another of the same name comes."""

_ENCODER: _Name = (255, 0)
_X264_BUILD = re.compile(rb"x264 - core (\d+)")
_H264_444_PROFILES = (44, 244)
_MPEG_PICTURES = re.compile(b"\0\0\1[\0\xb8]"), re.compile(b"\0\0\1[\xb3\xb6]")
"""The start of a picture or a GOP, in MPEG-1 and 2, and in MPEG-4."""
_MPEG_SETTINGS = re.compile(b"\0\0\1\xb3"), re.compile(b"\0\0\1[\x20-\x2f]")


def preamble_at(preambles: Sequence[Preamble], keyframe: int) -> bytes:
    """Return the bytes to put at the start of a keyframe's packet."""
    place = bisect_right(preambles, keyframe, key=lambda preamble: preamble.first_packet)
    return preambles[place - 1].data if place else b""


class HeadersInForce:
    """Follows a stream's headers from packet to packet."""

    def __init__(self, stream: StreamInfo) -> None:
        self._stream = stream
        self._stated = self._headers_of_container(stream.extradata)
        self._in_force = dict(self._stated)
        self.have_changed = False
        self._changes: list[Preamble] = []
        self._are_needed = False
        self._keyframes_have_own: set[bool] = set()

    @property
    def preambles(self) -> tuple[Preamble, ...]:
        """There are none if each keyframe needs only its own headers or the container's."""
        return tuple(self._changes) if self._are_needed else ()

    @property
    def latest(self) -> bytes:
        """The preamble of the last keyframe so far."""
        return self._changes[-1].data if self._are_needed else b""

    @property
    def come_in_some_keyframes_only(self) -> bool:
        return len(self._keyframes_have_own) > 1

    @property
    def come_in_every_keyframe(self) -> bool:
        return self._keyframes_have_own == {True}

    def take_extradata(self, extradata: bytes) -> bool:
        """Take new headers from the container, and return whether they can be put in packets."""
        stream = replace(self._stream, extradata=extradata)
        self._in_force |= self._headers_of_container(extradata)
        return stream.codec in NAL_CODECS and length_size(stream) == length_size(self._stream)

    def take_packet(self, number: int, data: memoryview, *, is_keyframe: bool) -> None:
        own = self._headers_of_packet(data)
        self._in_force |= own
        self.have_changed |= any(
            name != _ENCODER and header != self._stated.get(name)
            for name, header in self._in_force.items()
        )
        if not is_keyframe:
            return
        self._keyframes_have_own.add(bool(own.keys() - {_ENCODER}))
        headers = {name: self._in_force[name] for name in sorted(self._in_force)}
        if not self._encoder_has_faults():
            headers.pop(_ENCODER, None)
        self._are_needed |= any(
            name not in own and header != self._stated.get(name) for name, header in headers.items()
        )
        if self._stream.codec in NAL_CODECS:
            preamble = packet_of(headers.values(), length_size(self._stream))
        else:
            preamble = b"".join(headers.values())
        if not self._changes or preamble != self._changes[-1].data:
            self._changes.append(Preamble(number, preamble))

    def _encoder_has_faults(self) -> bool:
        """FFmpeg copies faults of x264 in 4:4:4 before build 151, and in B pictures before 34."""
        match = _X264_BUILD.search(self._in_force.get(_ENCODER, b""))
        sequences = (unit for (kind, _), unit in self._in_force.items() if kind == 7)
        is_444 = any(unit[1] in _H264_444_PROFILES for unit in sequences)
        return match is not None and int(match[1]) < (151 if is_444 else 34)

    def _headers_of_container(self, extradata: bytes) -> dict[_Name, bytes]:
        if self._stream.codec in NAL_CODECS:
            return self._named(list(parameter_sets(replace(self._stream, extradata=extradata))))
        return self._headers_of_packet(memoryview(extradata))

    def _headers_of_packet(self, data: memoryview) -> dict[_Name, bytes]:
        codec = self._stream.codec
        if codec in NAL_CODECS:
            units = nal_units(data, length_size(self._stream))
            return self._named([bytes(unit) for unit in units if self._may_last(unit)])
        if codec not in MPEG_CODECS:
            return {}
        picture = _MPEG_PICTURES[codec == "mpeg4"].search(data)
        headers = bytes(data[: picture.start() if picture else None])
        has_settings = _MPEG_SETTINGS[codec == "mpeg4"].search(headers)
        return {(0, 0): headers} if has_settings else {}

    def _may_last(self, unit: memoryview) -> bool:
        is_sei = self._stream.codec == "h264" and unit[0] & 31 == 6
        return is_sei or is_parameter_set(self._stream.codec, unit)

    def _named(self, units: list[bytes]) -> dict[_Name, bytes]:
        named = {}
        for unit in units:
            with suppress(EOFError):
                if is_parameter_set(self._stream.codec, unit):
                    named[_name_of(self._stream.codec, unit)] = unit.rstrip(b"\0")
                elif _X264_BUILD.search(unit):
                    named[_ENCODER] = unit
        return named


def _name_of(codec: str, unit: bytes) -> _Name:
    bits = Bits(unescaped(unit))
    if codec == "h264":
        kind = bits.take(8) & 31
        bits.take(24 if kind == 7 else 0)  # The profile and the level.
        return kind, bits.unsigned()
    kind = bits.take(16) >> 9 & 63
    if kind == 33:
        return kind, hevc_sequence_number(unit)
    return kind, bits.take(4) if kind == 32 else bits.unsigned()

"""Checking that a stream with no stated length is whole. Only its last picture can show a cut."""

from collections.abc import Iterator
from itertools import islice

import av

from gpuload.index.container import demux, open_video
from gpuload.index.decoders import new_decoder, numbered_packet
from gpuload.index.types import StreamInfo
from gpuload.sources.locations import Location

_MOST_PACKETS = 600
"""A longer GOP would take too long to decode, and is not checked."""
_MOST_HELD_BYTES = 32 << 20
"""A larger GOP is read again if it turns out to be the last."""


class LastGop:
    """The packets of a scan, from its latest keyframe on."""

    def __init__(self, path: Location, stream: StreamInfo) -> None:
        self._path, self._stream = path, stream
        self._numbers = range(0)
        self._preamble = b""
        self._held: list[bytes] = []
        self._size = 0

    @property
    def can_be_checked(self) -> bool:
        return 0 < len(self._numbers) <= _MOST_PACKETS

    def add(self, number: int, packet: "av.Packet[av.VideoStream]", preamble: bytes) -> None:
        if packet.is_keyframe:
            self._numbers, self._preamble = range(number, number), preamble
            self._held, self._size = [], 0
        elif not self._numbers:
            return
        self._numbers = range(self._numbers.start, number + 1)
        self._size += packet.size
        if self._size <= _MOST_HELD_BYTES and self.can_be_checked:
            self._held.append(bytes(packet))

    def ends_whole(self) -> bool:
        """Whether the last picture decodes."""
        decoder, last = new_decoder(self._stream), self._numbers[-1]
        frames: list[av.VideoFrame] = []
        for number, data in zip(self._numbers, self._packets(), strict=True):
            is_first = number == self._numbers.start
            with_headers = self._preamble + data if is_first else data
            packet = numbered_packet(self._stream, number, with_headers, is_first)
            try:
                frames = decoder.decode(packet)
            except av.InvalidDataError:
                if number == last:  # Before that, it may be a leading picture with no references.
                    return False
        try:
            frames += decoder.decode(None)
        except av.InvalidDataError:
            return False
        return not any(frame.is_corrupt and frame.pts == last for frame in frames)

    def _packets(self) -> Iterator[bytes]:
        if len(self._held) == len(self._numbers):
            yield from self._held
            return
        with open_video(self._path) as (container, stream):
            packets = islice(demux(container, stream), self._numbers.start, self._numbers.stop)
            yield from map(bytes, packets)

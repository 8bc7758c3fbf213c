"""Finding whether a container stores each packet as it is, so that no demuxer need read it.

A demuxer may have to read a file from its start to find a packet, if the file has no index.
"""

import av
import numpy as np

from gpuload.index.types import Integers, PacketTable
from gpuload.sources.files import SourceFile

_ONE_HEADER_A_PACKET = ("mov", "matroska", "avi", "ivf")
"""FLV is not among them, as the length of its header can change from packet to packet."""
_LONGEST_HEADER = 32
_CHECKED_FIRST = 8
_CHECKED_BYTES = 16


class Placement:
    """The first packet shows how long a header is, and later ones must bear that out."""

    def __init__(self, file: SourceFile, format_name: str) -> None:
        self._file = file
        self._header_bytes = 0
        self._is_direct = format_name.partition(",")[0] in _ONE_HEADER_A_PACKET

    def check(self, number: int, packet: "av.Packet[av.VideoStream]") -> None:
        if not self._is_direct or (number >= _CHECKED_FIRST and not packet.is_keyframe):
            return
        if packet.pos is None:
            self._is_direct = False
        elif not number:
            stored = self._file.read_at(packet.pos, _LONGEST_HEADER + packet.size)
            self._header_bytes = stored.find(bytes(packet))
            self._is_direct = self._header_bytes >= 0
        else:
            end = memoryview(packet)[-_CHECKED_BYTES:]
            position = packet.pos + self._header_bytes + packet.size - len(end)
            self._is_direct = self._file.read_at(position, len(end)) == end

    def positions(self, table: PacketTable) -> Integers | None:
        """Return where the packets' own bytes start, if they lie one after another."""
        if not self._is_direct or table.positions.min() < 0:
            return None
        in_order = (np.diff(table.positions) >= table.sizes[:-1] + self._header_bytes).all()
        return table.positions + self._header_bytes if in_order else None

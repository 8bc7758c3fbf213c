"""The packet table of any container, from one pass over its packets."""

from array import array
from dataclasses import replace

import av
import numpy as np
from av.container import InputContainer

from gpuload._common.errors import BadVideoError
from gpuload.index.bitstream import Entry, entry_of
from gpuload.index.container import demux
from gpuload.index.damage import STATES_NO_LENGTH, ends_whole, find_damage
from gpuload.index.types import MISSING, Damage, PacketTable, StreamInfo
from gpuload.sources.files import SourceFile

_COLUMNS = 6
_LONGEST_CHECKED_GOP = 600
_FLAG_LEAD = 2
"""In a transport stream, the flag for lost data comes up to this many packets before the loss."""


def scan_packets(
    file: SourceFile, container: InputContainer, stream: av.VideoStream, info: StreamInfo
) -> tuple[PacketTable, dict[int, Entry]]:
    """Return the table, and what kind of entry point each flagged keyframe really is."""
    scan = _Scan(info, container.format.name)
    try:
        for packet in demux(container, stream):
            if not scan.add(packet):
                break
        else:
            scan.finish()
    except av.InvalidDataError:
        scan.damage = scan.damage or Damage(len(scan), "truncated or damaged")
    if not scan.rows:
        raise BadVideoError("its first packet is damaged. Replace or remove the file.")
    positions, pts, dts, sizes, keyframe, discard = np.array(scan.rows).reshape(-1, _COLUMNS).T
    table = PacketTable(
        positions.copy(),
        sizes.astype(np.int32),
        pts,
        dts,
        keyframe > 0,
        discard > 0,
        scan.last_duration,
        scan.damage,
    )
    return replace(table, damage=find_damage(file, container, stream, table)), scan.entries


class _Scan:
    def __init__(self, info: StreamInfo, format_name: str) -> None:
        self.rows = array("q")
        self.entries: dict[int, Entry] = {}
        self.last_duration = 0
        self.damage: Damage | None = None
        self._info = info
        self._format = format_name
        self._gop: list[bytes] = []
        self._shown_to = MISSING

    def __len__(self) -> int:
        return len(self.rows) // _COLUMNS

    def add(self, packet: "av.Packet[av.VideoStream]") -> bool:
        """Take the next video packet, or return False once the file is known to be damaged."""
        if self.damage and self._starts_another_recording(packet):
            self.damage = None
        if packet.is_corrupt and not self.damage:
            self.damage = Damage(len(self), f"truncated or damaged at packet {len(self):,}")
        lead = _FLAG_LEAD if self._format == "mpegts" else 0
        if self.damage and len(self) >= self.damage.packet + lead:
            return False

        _require_one_configuration(packet, self._info)
        if packet.is_keyframe:
            self.entries[len(self)] = entry_of(self._info, bytes(packet))
        if packet.is_keyframe or len(self._gop) == _LONGEST_CHECKED_GOP:
            self._gop = []
        if self._format in STATES_NO_LENGTH and (self._gop or packet.is_keyframe):
            self._gop.append(bytes(packet))
        known = (MISSING if x is None else x for x in (packet.pos, packet.pts, packet.dts))
        self.rows.extend((*known, packet.size, packet.is_keyframe, packet.is_discard))
        self.last_duration = packet.duration or 0
        if packet.pts is not None:
            self._shown_to = max(self._shown_to, packet.pts + self.last_duration)
        return True

    def finish(self) -> None:
        if not self.damage and self._gop and not ends_whole(self._info, self._gop):
            self.damage = Damage(len(self) - 1, "truncated inside its last picture")

    def _starts_another_recording(self, packet: "av.Packet[av.VideoStream]") -> bool:
        """Transport streams that were joined are flagged as if data were lost at the join."""
        no_gap = packet.pts is not None and packet.pts <= self._shown_to + self.last_duration // 2
        return (
            packet.is_keyframe and no_gap and bool(self._gop) and ends_whole(self._info, self._gop)
        )


def _require_one_configuration(packet: "av.Packet[av.VideoStream]", info: StreamInfo) -> None:
    reconfigured = (
        packet.has_sidedata("new_extradata")
        and bytes(packet.get_sidedata("new_extradata")) != info.extradata
    )
    if reconfigured or packet.has_sidedata("palette"):
        raise BadVideoError(
            "its container gives the decoder new settings or a palette along the way, "
            "which is not supported. Re-encode it as H.264."
        )

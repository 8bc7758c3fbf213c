"""The packet table of any container, from one pass over its packets."""

from array import array
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import av
import numpy as np
from av.container import InputContainer

from gpuload._common.errors import BadVideoError
from gpuload.index.container import demux, side_data
from gpuload.index.damage import STATES_NO_LENGTH, find_damage
from gpuload.index.framing import first_break, is_padding
from gpuload.index.last_gop import LastGop
from gpuload.index.opening import Opening
from gpuload.index.placement import Placement
from gpuload.index.survey import Survey
from gpuload.index.types import MISSING, Damage, PacketTable, StreamInfo
from gpuload.sources.files import SourceFile
from gpuload.sources.locations import Location

_COLUMNS = 6
_FLAG_LEAD = 2
"""In a transport stream, the flag for lost data comes up to this many packets before the loss."""
_OGG_STREAM_STARTS = (b"\x80theora", b"OVP80")


def scan_packets(
    path: Location,
    file: SourceFile,
    container: InputContainer,
    stream: av.VideoStream,
    opening: Opening,
) -> tuple[PacketTable, Survey]:
    """Return the table up to any damage, and what the packets themselves say."""
    scan = _Scan(path, opening.stream, container.format.name)
    placement = Placement(file, container.format.name)
    progress = _add_packets(scan, placement, file, container, stream)
    broken = first_break(_Following(file, progress), container.format.name)
    deque(progress, maxlen=0)
    if len(scan) <= opening.start:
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
    table = replace(table, damage=find_damage(file.size(), broken, container, stream, table))
    table = table.starting_at(opening.start)
    if (own_positions := placement.positions(table)) is not None:
        table = replace(table, positions=own_positions, direct=True)
    return table, scan.survey


def _add_packets(
    scan: "_Scan",
    placement: Placement,
    file: SourceFile,
    container: InputContainer,
    stream: av.VideoStream,
) -> Iterator[int]:
    """After each packet, yield how far into the file the demuxer is known to be."""
    end = None
    try:
        for number, packet in enumerate(demux(container, stream)):
            if not scan.add(packet):
                break
            if not packet.is_corrupt:
                placement.check(number, packet)
            end = None if packet.pos is None else packet.pos + packet.size
            yield end or 0
        else:
            scan.finish()
    except av.InvalidDataError:
        # The demuxer of multipart Motion JPEG fails on the line that closes a whole file.
        if container.format.name != "mpjpeg" or end is None or not is_padding(file, end):
            scan.damage = scan.damage or Damage(len(scan), "truncated or damaged")


class _Following:
    """It reads only where the demuxer has just been, so that one buffer and one pass serve both."""

    def __init__(self, file: SourceFile, progress: Iterator[int]) -> None:
        self._file, self._progress = file, progress
        self._reached = 0

    def size(self) -> int:
        return self._file.size()

    def read_at(self, position: int, count: int) -> bytes:
        while self._reached < position:
            self._reached = next(self._progress, position)
        return self._file.read_at(position, count)


class _Scan:
    def __init__(self, path: Location, info: StreamInfo, format_name: str) -> None:
        self.rows = array("q")
        self.survey = Survey(info)
        self.last_duration = 0
        self.damage: Damage | None = None
        self._info = info
        self._format = format_name
        self._gop = LastGop(path, info)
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

        self._follow_settings(packet)
        self.survey.add(len(self), memoryview(packet), is_flagged=packet.is_keyframe)
        if self._format in STATES_NO_LENGTH:
            self._gop.add(len(self), packet, self.survey.headers.latest)
        known = (MISSING if x is None else x for x in (packet.pos, packet.pts, packet.dts))
        self.rows.extend((*known, packet.size, packet.is_keyframe, packet.is_discard))
        self.last_duration = packet.duration or 0
        if packet.pts is not None:
            self._shown_to = max(self._shown_to, packet.pts + self.last_duration)
        return True

    def finish(self) -> None:
        if not self.damage and self._gop.can_be_checked and not self._gop.ends_whole():
            self.damage = Damage(len(self) - 1, "truncated inside its last picture")

    def _starts_another_recording(self, packet: "av.Packet[av.VideoStream]") -> bool:
        """Transport streams that were joined are flagged as if data were lost at the join."""
        no_gap = packet.pts is not None and packet.pts <= self._shown_to + self.last_duration // 2
        return packet.is_keyframe and no_gap and self._gop.can_be_checked and self._gop.ends_whole()

    def _follow_settings(self, packet: "av.Packet[av.VideoStream]") -> None:
        """Raise for a change that a decoder could not be told of through the packets."""
        if self._format == "ogg" and bytes(memoryview(packet)[:8]).startswith(_OGG_STREAM_STARTS):
            raise BadVideoError(
                "it is a chain of several Ogg streams, which is not supported. "
                "Split it into them, or re-encode it as H.264."
            )
        beside = side_data(packet)
        if beside.get("palette", self._info.palette) != self._info.palette:
            raise BadVideoError(
                "its palette changes along the way, which is not supported. Re-encode it as H.264."
            )
        if extradata := beside.get("new_extradata"):
            is_followed = self.survey.headers.take_extradata(extradata) and packet.is_keyframe
            if not is_followed and extradata != self._info.extradata:
                raise BadVideoError(
                    "its container gives the decoder new settings along the way, "
                    "which is not supported. Re-encode it as H.264."
                )

"""The packet table of any container, from one pass over its packets."""

from array import array
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from gpuload.errors import BadVideoError
from gpuload.index.bitstream import Entry, read_picture
from gpuload.index.container import open_video
from gpuload.index.types import MISSING, PacketTable, StreamInfo

_TRUNCATION_SLACK_S = 0.5


def scan_packets(path: Path, info: StreamInfo) -> tuple[PacketTable, dict[int, Entry]]:
    """Return the table, and what kind of entry point each flagged keyframe really is."""
    rows = array("q")
    entries = {}
    last_duration, end_s = 0, 0.0
    with open_video(path) as (container, stream):
        for packet in container.demux():
            if not packet.size:
                continue
            if packet.pts is not None:
                ticks = packet.pts + (packet.duration or 0)
                end_s = max(end_s, ticks * float(packet.time_base))
            if packet.stream_index != stream.index:
                continue
            _require_usable(packet, info)
            if packet.is_keyframe:
                entries[len(rows) // 6] = read_picture(info, memoryview(bytes(packet))).entry
            known = (MISSING if x is None else x for x in (packet.pos, packet.pts, packet.dts))
            rows.extend((*known, packet.size, packet.is_keyframe, packet.is_discard))
            last_duration = packet.duration or 0
        _require_whole(container, stream, end_s)
    positions, pts, dts, sizes, keyframe, discard = np.array(rows).reshape(-1, 6).T
    table = PacketTable(
        positions.copy(), sizes.astype(np.int32), pts, dts, keyframe > 0, discard > 0, last_duration
    )
    return table, entries


def _require_usable(packet: "av.Packet[av.stream.Stream]", info: StreamInfo) -> None:
    if packet.is_corrupt:
        raise BadVideoError(f"truncated or damaged near byte {packet.pos}. Replace the file.")
    reconfigured = (
        packet.has_sidedata("new_extradata")
        and bytes(packet.get_sidedata("new_extradata")) != info.extradata
    )
    if reconfigured or packet.has_sidedata("palette"):
        raise BadVideoError(
            "its container gives the decoder new settings or a palette along the way, "
            "which is not supported. Re-encode it as H.264."
        )


def _require_whole(container: InputContainer, stream: av.VideoStream, end_s: float) -> None:
    """Raise if the packets of all streams end well before the header says that they should."""
    if container.format.name == "avi":
        stated_s = stream.frames * float(stream.time_base or 0)
    elif container.format.name.startswith(("matroska", "flv", "mov")):
        stated_s = (container.duration or 0) / av.time_base
    else:
        return  # Other containers state no length: FFmpeg estimates one.
    if end_s < stated_s - _TRUNCATION_SLACK_S:
        raise BadVideoError(
            f"truncated: it ends at {end_s:.2f} s of a stated {stated_s:.2f} s. "
            "Replace the file, or remux it to keep what is left."
        )

"""Noticing that a container has lost packets. FFmpeg passes over most such losses in silence."""

from collections.abc import Iterable
from contextlib import suppress

import av
import numpy as np
from av.container import InputContainer

from gpuload.index.decoders import new_decoder, numbered_packet
from gpuload.index.framing import first_break
from gpuload.index.types import Damage, PacketTable, StreamInfo
from gpuload.sources.files import SourceFile

STATES_NO_LENGTH = ("mpegts", "mpeg", "h264", "hevc", "m4v", "mpegvideo")


def find_damage(
    file: SourceFile, container: InputContainer, stream: av.VideoStream, table: PacketTable
) -> Damage | None:
    """Return the earliest loss in a scanned file.

    A stated duration is no evidence: a muxer that writes to a pipe cannot correct its guess.
    """
    found = [table.damage] if table.damage else []
    broken = first_break(file, container.format.name)
    if container.format.name == "avi" and len(table.sizes) >= stream.frames > 0:
        broken = None  # Old AVIs have rubbish between chunks. It matters only if some are lost.
    if broken:
        before = int(np.maximum.accumulate(table.positions).searchsorted(broken.position))
        what = "truncated" if broken.clean else "truncated or damaged"
        # Damage that reaches a header has mostly begun in the packet before it.
        first_lost = before if broken.clean else max(before - 1, 0)
        found.append(Damage(first_lost, f"{what} at byte {broken.position:,}"))
    size = file.size()
    if container.format.name.startswith("mov") and any(
        e.pos + e.size > size for e in stream.index_entries
    ):
        found.append(Damage(len(table.sizes), f"truncated at byte {size:,}"))
    return min(found, key=lambda damage: damage.packet, default=None)


def ends_whole(info: StreamInfo, last_gop: Iterable[bytes]) -> bool:
    """Whether the last picture decodes. With no stated length, only that can show a cut."""
    decoder = new_decoder(info)
    *others, last = (numbered_packet(data, n, keyframe=not n) for n, data in enumerate(last_gop))
    for packet in others:
        with suppress(av.InvalidDataError):  # Leading pictures lack their references.
            decoder.decode(packet)
    try:
        frames = decoder.decode(last) + decoder.decode(None)
    except av.InvalidDataError:
        return False
    return not any(frame.is_corrupt and frame.pts == len(others) for frame in frames)

"""Noticing that a container has lost packets. FFmpeg passes over most such losses in silence."""

import av
import numpy as np
from av.container import InputContainer

from gpuload.index.framing import Break
from gpuload.index.types import Damage, PacketTable

STATES_NO_LENGTH = ("mpegts", "mpeg", "h264", "hevc", "m4v", "mpegvideo")


def find_damage(
    size: int,
    broken: Break | None,
    container: InputContainer,
    stream: av.VideoStream,
    table: PacketTable,
) -> Damage | None:
    """Return the earliest loss in a scanned file.

    A stated duration is no evidence: a muxer that writes to a pipe cannot correct its guess.
    """
    found = [table.damage] if table.damage else []
    if container.format.name == "avi" and len(table.sizes) >= stream.frames > 0:
        broken = None  # Old AVIs have rubbish between chunks. It matters only if some are lost.
    if broken:
        before = int(np.maximum.accumulate(table.positions).searchsorted(broken.position))
        what = "truncated" if broken.clean else "truncated or damaged"
        # Damage that reaches a header has mostly begun in the packet before it.
        first_lost = before if broken.clean else max(before - 1, 0)
        found.append(Damage(first_lost, f"{what} at byte {broken.position:,}"))
    if container.format.name.startswith("mov") and any(
        e.pos + e.size > size for e in stream.index_entries
    ):
        found.append(Damage(len(table.sizes), f"truncated at byte {size:,}"))
    return min(found, key=lambda damage: damage.packet, default=None)

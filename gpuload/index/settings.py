"""Noticing a packet that gives the decoder a new picture size, or other new settings."""

from gpuload.index.bitstream import length_size, nal_units
from gpuload.index.types import StreamInfo


def changes_settings(stream: StreamInfo, data: memoryview) -> bool:
    """For H.264, HEVC and VP9: whether the packet departs from how the stream began."""
    if stream.codec == "vp9":
        return _vp9_size(data) not in (None, (stream.width, stream.height))
    mask, sequence_header = (0x1F, 7) if stream.codec == "h264" else (0x7E, 33 << 1)
    return any(
        unit[0] & mask == sequence_header and bytes(unit).rstrip(b"\0") not in stream.extradata
        for unit in nal_units(data, length_size(stream))
    )


def _vp9_size(data: memoryview) -> tuple[int, int] | None:
    """The width and height in a frame's header, unless it takes them from an earlier frame."""
    bits, left = int.from_bytes(bytes(data[:16]).ljust(16, b"\0")), 128

    def take(count: int) -> int:
        nonlocal left
        left -= count
        return bits >> left & (1 << count) - 1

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

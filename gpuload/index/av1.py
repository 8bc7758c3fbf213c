"""What AV1's headers say about its pictures."""

from collections.abc import Iterator
from typing import Literal

from gpuload.index.bits import Bits

_SEQUENCE_HEADER = 1
_FRAME_HEADERS = (3, 6)
_CHOSEN_BY_EACH_FRAME = 2


def picture_settings(data: memoryview) -> set[tuple[int, ...]]:
    """Return the size, depth and colour tags that each of the data's sequence headers gives.

    Headers cannot be compared whole: SVT-AV1 gives the container one with other coding tools.
    """
    headers = (body for kind, body in _units(data) if kind == _SEQUENCE_HEADER)
    return {_read(Bits(header)) for header in headers}


def opening_keyframe(data: memoryview) -> Literal["shown", "hidden"] | None:
    """Return the kind of keyframe that a packet begins with, if it does."""
    for kind, body in _units(data):
        if body and kind == _SEQUENCE_HEADER and body[0] & 8:  # Its frames are still pictures.
            return "shown"
        if body and kind in _FRAME_HEADERS:
            # The fields are show_existing_frame, frame_type and show_frame.
            if body[0] >> 5:
                return None
            return "shown" if body[0] & 16 else "hidden"
    return None


def _units(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Yield the type and the body of each of a packet's units."""
    while data:
        kind, has_extension, has_size = data[0] >> 3 & 15, data[0] >> 2 & 1, data[0] >> 1 & 1
        data = data[1 + has_extension :]
        size = len(data)
        if has_size:  # It has 7 bits in each byte, and the top bit says that another follows.
            width = next((n + 1 for n, byte in enumerate(data[:8]) if byte < 128), 8)
            size = sum((byte & 127) << 7 * n for n, byte in enumerate(data[:width]))
            data = data[width:]
        yield kind, data[:size]
        data = data[size:]


def _read(bits: Bits) -> tuple[int, ...]:
    profile, _, is_reduced = bits.take(3), bits.take(1), bits.take(1)
    if is_reduced:
        bits.take(5)  # The level.
    else:
        _skip_operating_points(bits)
    width_bits, height_bits = bits.take(4) + 1, bits.take(4) + 1
    width, height = bits.take(width_bits) + 1, bits.take(height_bits) + 1
    if is_reduced:
        bits.take(6)
    else:
        _skip_coding_tools(bits)
    is_deep = bits.take(1)
    has_12_bits, is_grey = bits.take(profile == 2 and is_deep), bits.take(profile != 1)
    color_tags = bits.take(24) if bits.take(1) else 0x020202  # Each 2 means "unspecified".
    return profile, width, height, is_deep, has_12_bits, is_grey, color_tags, bits.take(1)


def _skip_operating_points(bits: Bits) -> None:
    delay_bits = 0
    if bits.take(1):  # It has timing.
        bits.take(64)
        if bits.take(1):
            bits.unsigned()
        if bits.take(1):  # It has a decoder model.
            delay_bits = bits.take(5) + 1
            bits.take(42)
    has_display_delays = bits.take(1)
    for _ in range(bits.take(5) + 1):
        bits.take(12)
        bits.take(bits.take(5) > 7)  # The level, and for a high one its tier.
        if delay_bits and bits.take(1):
            bits.take(2 * delay_bits + 1)
        if has_display_delays and bits.take(1):
            bits.take(4)


def _skip_coding_tools(bits: Bits) -> None:
    bits.take(7 * bits.take(1))  # The widths of frame numbers, if it has those.
    bits.take(7)
    has_order_hints = bits.take(1)
    bits.take(2 * has_order_hints)
    screen_tools = _CHOSEN_BY_EACH_FRAME if bits.take(1) else bits.take(1)
    if screen_tools and not bits.take(1):
        bits.take(1)
    bits.take(3 * has_order_hints + 3)

"""Telling the plain JPEGs, which FFmpeg and Pillow take to mean the same, from all others."""

import struct

_START, _END = b"\xff\xd8", b"\xff\xd9"
_SEGMENT = struct.Struct(">HH")
_BASELINE, _HUFFMAN, _SCAN, _QUANTISERS, _COMMENT = 0xFFC0, 0xFFC4, 0xFFDA, 0xFFDB, 0xFFFE
_HARMLESS = {0xFFDD: b"", 0xFFE0: b"JFIF\0", 0xFFE2: b"ICC_PROFILE\0", _COMMENT: b"Lavc"}
"""How these segments must start. Others can turn a picture, or change what its samples mean."""
_FRAME = struct.Struct(">BHHB" + "BBx" * 3)
_SAMPLINGS = ("221111", "211111", "111111", "221212", "121212")
"""These are 4:2:0, 4:2:2 and 4:4:4, and then the last two as FFmpeg's encoder states them."""


def plain_jpeg_size(data: memoryview) -> tuple[int, int] | None:
    """Return the height and width of a whole, baseline JPEG in YCbCr that has its own tables."""
    if data[:2] != _START or data[-2:] != _END:
        return None
    needed: dict[int, memoryview] = {}
    position = len(_START)
    while _SCAN not in needed:
        if position + _SEGMENT.size > len(data):
            return None
        marker, length = _SEGMENT.unpack_from(data, position)
        body = data[position + _SEGMENT.size : position + 2 + length]
        if marker in (_BASELINE, _HUFFMAN, _QUANTISERS, _SCAN):
            needed[marker] = body
        elif (start := _HARMLESS.get(marker)) is None or body[: len(start)] != start:
            return None
        position += 2 + length
    if len(needed) < 4 or len(needed[_BASELINE]) != _FRAME.size:
        return None
    bits, height, width, count, *components = _FRAME.unpack(needed[_BASELINE])
    ids, sampling = components[::2], bytes(components[1::2]).hex()
    is_plain = (bits, count, ids) == (8, 3, [1, 2, 3]) and sampling in _SAMPLINGS
    return (height, width) if is_plain else None

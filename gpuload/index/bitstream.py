"""What a packet's own headers say about the pictures that it needs and that need it."""

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from gpuload._common.errors import BadVideoError
from gpuload.index.types import StreamInfo

_START_CODE = re.compile(b"\x00\x00\x01")
_ZEROS = bytes(8)  # Encoders break up any run of three.

MPEG4_PLACEHOLDER_BYTES = 24
"""An MPEG-4 packet this small may be a "not coded" placeholder, with no picture of its own."""


class Entry(IntEnum):
    """Whether decoding can start at a picture."""

    NONE = 0
    OPEN = 1
    """Exact for this picture and those shown after it: a CRA, or an intra recovery point."""
    CLEAN = 2
    """Nothing refers back across it: an IDR picture."""


class Picture(NamedTuple):
    entry: Entry
    disposable: bool = False
    """No picture of its own temporal layer or below needs anything in this packet."""
    layer: int = 0


def read_picture(stream: StreamInfo, data: memoryview) -> Picture:
    """Read a packet's headers. For codecs not known here, the container's flags are trusted."""
    if stream.codec == "h264":
        return _h264(nal_units(data, length_size(stream)))
    if stream.codec == "hevc":
        return _hevc(nal_units(data, length_size(stream)))
    if stream.codec == "vp9":
        return _vp9(data[0])
    if stream.codec in ("mpeg1video", "mpeg2video"):
        return _mpeg2(nal_units(data, 0))
    if stream.codec == "mpeg4":
        return _mpeg4(nal_units(data, 0))
    return Picture(Entry.CLEAN)


def entry_of(stream: StreamInfo, keyframe: bytes) -> Entry:
    """What a flagged keyframe really is. Damage is left for the clips that need the packet."""
    try:
        return read_picture(stream, memoryview(keyframe)).entry
    except BadVideoError:
        return Entry.CLEAN


def length_size(stream: StreamInfo) -> int:
    """The bytes in each H.264 or HEVC unit's length, or 0 if start codes divide the units."""
    record, at = stream.extradata, 4 if stream.codec == "h264" else 21
    if len(record) <= max(at, 6) or record.startswith((b"\0\0\1", b"\0\0\0\1")):
        return 0
    return (record[at] & 3) + 1


def nal_units(data: memoryview, size_bytes: int) -> Iterator[memoryview]:
    """Yield the non-empty units of a packet. ``size_bytes=0`` splits at start codes."""
    if not size_bytes:
        starts = [match.end() for match in _START_CODE.finditer(data)]
        ends = [start - 3 for start in starts[1:]] + [len(data)]
        yield from (data[a:b] for a, b in zip(starts, ends, strict=False) if b > a)
        return
    position = 0
    while position + size_bytes < len(data):
        size = int.from_bytes(data[position : position + size_bytes])
        if not size and position and not any(data[position:]):
            return  # Zero padding after the last unit.
        position += size_bytes
        if not 0 < size <= len(data) - position:
            raise BadVideoError("a packet is damaged (bad NAL unit length). Replace the file.")
        yield data[position : position + size]
        position += size


def _check_slice(unit: memoryview) -> None:
    """Refuse what no H.264 or HEVC encoder writes, and a decoder might only patch up."""
    hole = unit.tobytes().find(_ZEROS)
    if unit[0] & 128 or (hole >= 0 and any(unit[hole:])):
        raise BadVideoError("a packet is damaged (part of it is overwritten). Replace the file.")


def _h264(units: Iterator[memoryview]) -> Picture:
    slices, recovery_point, needed = [], False, False
    for unit in units:
        kind = unit[0] & 31
        if kind in (1, 5):
            _check_slice(unit)
        if kind == 5:
            slices.append(unit)
            needed = True
        elif kind == 1:
            slices.append(unit)
            needed |= bool(unit[0] & 0x60)  # nal_ref_idc
        elif kind == 6:
            recovery_point |= _has_recovery_point(unit)
        elif kind not in (9, 12):  # Anything but delimiters and filler may matter later.
            needed = True
    if slices and slices[0][0] & 31 == 5:
        return Picture(Entry.CLEAN)
    entry = Entry.OPEN if recovery_point and _starts_intra(slices) else Entry.NONE
    return Picture(entry, disposable=bool(slices) and not needed)


def _has_recovery_point(sei: memoryview) -> bool:
    payload = bytes(sei[1:]).replace(b"\0\0\3", b"\0\0")
    position = 0
    while position + 2 < len(payload):
        fields = []
        for _ in ("type", "size"):  # Each is a run of 255s and a last byte, summed.
            start = position
            while position < len(payload) and payload[position] == 255:
                position += 1
            position += 1
            fields.append(sum(payload[start:position]))
        if fields[0] == 6:
            return True
        position += fields[1]
    return False


def _starts_intra(slices: list[memoryview]) -> bool:
    """Whether every slice of the first frame or field is an I slice."""
    for number, unit in enumerate(slices):
        bits = f"{int.from_bytes(bytes(unit[1:9]).ljust(8, bytes(1))):064b}"
        first_macroblock, bits = _exp_golomb(bits)
        if number and not first_macroblock:
            break  # The second field, which may be predicted from the first.
        if _exp_golomb(bits)[0] not in (2, 7):
            return False
    return bool(slices)


def _exp_golomb(bits: str) -> tuple[int, str]:
    zeros = bits.find("1")
    if zeros < 0:
        return -1, ""
    return int(bits[zeros : 2 * zeros + 1], 2) - 1, bits[2 * zeros + 1 :]


def _hevc(units: Iterator[memoryview]) -> Picture:
    kinds, layer = [], 0
    for unit in units:
        kind = unit[0] >> 1 & 63
        if kind not in (35, 38, 39, 40):  # Delimiters, filler and SEI.
            kinds.append(kind)
        if kind < 32 and len(unit) > 1:
            _check_slice(unit)
            layer = max(layer, (unit[1] & 7) - 1)
    if any(kind in (19, 20) for kind in kinds):
        return Picture(Entry.CLEAN)
    if any(16 <= kind <= 21 for kind in kinds):
        return Picture(Entry.OPEN)
    # The even types up to 14 are the sub-layer non-reference pictures.
    disposable = bool(kinds) and all(kind <= 14 and kind % 2 == 0 for kind in kinds)
    return Picture(Entry.NONE, disposable, layer)


def _vp9(first_byte: int) -> Picture:
    # After the marker and profile come show_existing_frame and frame_type, both 0 on a keyframe.
    shift = 1 if first_byte & 0x30 == 0x30 else 2
    return Picture(Entry.NONE if first_byte >> shift & 3 else Entry.CLEAN)


def _mpeg2(units: Iterator[memoryview]) -> Picture:
    types = [unit[2] >> 3 & 7 for unit in units if unit[0] == 0 and len(unit) > 2]
    entry = Entry.OPEN if types[:1] == [1] else Entry.NONE
    return Picture(entry, disposable=set(types) == {3})  # Nothing refers to a B picture.


def _mpeg4(units: Iterator[memoryview]) -> Picture:
    # Xvid stores a B picture in the packet before its own, and flags placeholders as keyframes.
    first = next((unit for unit in units if unit[0] == 0xB6), b"")
    intra = len(first) > MPEG4_PLACEHOLDER_BYTES and first[1] >> 6 == 0
    return Picture(Entry.OPEN if intra else Entry.NONE)

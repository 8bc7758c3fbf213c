"""What a packet's own headers say about the pictures that it needs and that need it."""

import re
import struct
from collections.abc import Callable
from enum import IntEnum
from functools import cache, partial
from typing import NamedTuple

from gpuload._common.errors import BadVideoError
from gpuload.index.types import StreamInfo

_START_CODE = re.compile(b"\x00\x00\x01")
_LENGTH_AND_HEADER = struct.Struct(">I2s")
_ZEROS = bytes(8)
_OVERWRITTEN = "a packet is damaged (part of it is overwritten). Replace the file."

NEVER_WRITE_ZEROS = ("h264", "hevc")
"""Their encoders break up any run of three zeros in a picture."""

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
    may_set_up: bool = True
    """It may hold a sequence header, which can change the decoder's settings."""


_UnitReader = Callable[[list[memoryview]], Picture]


def read_picture(stream: StreamInfo, data: memoryview) -> Picture:
    """Read a packet's headers. For codecs not known here, the container's flags are trusted."""
    return picture_reader(stream)(data)


def picture_reader(stream: StreamInfo) -> Callable[[memoryview], Picture]:
    """Return :func:`read_picture` for one stream, which is quicker for many packets."""
    if stream.codec in ("h264", "hevc"):
        return partial(_read_units, _h264 if stream.codec == "h264" else _hevc, length_size(stream))
    if stream.codec == "vp9":
        return lambda data: _vp9(data[0])
    if stream.codec in ("mpeg1video", "mpeg2video"):
        return lambda data: _mpeg2(nal_units(data, 0))
    if stream.codec == "mpeg4":
        return lambda data: _mpeg4(nal_units(data, 0))
    return lambda _: Picture(Entry.CLEAN)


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


def nal_units(data: memoryview, size_bytes: int) -> list[memoryview]:
    """Return the non-empty units of a packet. ``size_bytes=0`` splits at start codes."""
    if not size_bytes:
        starts = [match.end() for match in _START_CODE.finditer(data)]
        ends = [start - 3 for start in starts[1:]] + [len(data)]
        return [data[a:b] for a, b in zip(starts, ends, strict=False) if b > a]
    units, position, end = [], 0, len(data)
    while position + size_bytes < end:
        size = int.from_bytes(data[position : position + size_bytes])
        if not size and position and not any(data[position:]):
            break  # The rest is padding.
        position += size_bytes
        if not 0 < size <= end - position:
            raise BadVideoError("a packet is damaged (bad NAL unit length). Replace the file.")
        units.append(data[position : position + size])
        position += size
    return units


def check_for_holes(stream: StreamInfo, data: memoryview) -> None:
    """Refuse zeros within an H.264 or HEVC picture, which a decoder might only patch up."""
    for unit in nal_units(data, length_size(stream)):
        is_slice = unit[0] & 31 in (1, 5) if stream.codec == "h264" else unit[0] >> 1 & 63 < 32
        if is_slice and _ZEROS in unit.tobytes().rstrip(b"\0"):
            raise BadVideoError(_OVERWRITTEN)


def is_sequence_header(codec: str, unit: bytes | memoryview) -> bool:
    """Whether a unit of H.264 or HEVC is a sequence parameter set."""
    return unit[0] & 31 == 7 if codec == "h264" else unit[0] >> 1 & 63 == 33


def _read_units(read: _UnitReader, size_bytes: int, data: memoryview) -> Picture:
    """Most packets are one unit, whose first two bytes say all that is needed."""
    if size_bytes == 4 and len(data) >= _LENGTH_AND_HEADER.size:
        size, header = _LENGTH_AND_HEADER.unpack_from(data)
        if size == len(data) - 4:
            return _read_lone_unit(read, header)
    return read(nal_units(data, size_bytes))


@cache
def _read_lone_unit(read: _UnitReader, header: bytes) -> Picture:
    return read([memoryview(header)])


def _h264(units: list[memoryview]) -> Picture:
    slices, recovery_point, needed, sets_up = [], False, False, False
    for unit in units:
        header = unit[0]
        kind = header & 31
        if kind in (1, 5):
            if header & 128:  # No encoder sets this bit.
                raise BadVideoError(_OVERWRITTEN)
            slices.append(unit)
            needed |= kind == 5 or bool(header & 0x60)  # These bits are nal_ref_idc.
        elif kind == 6:
            recovery_point |= _has_recovery_point(unit)
        elif kind not in (9, 12):  # Anything but delimiters and filler may matter later.
            needed = True
            sets_up |= is_sequence_header("h264", unit)
    if slices and slices[0][0] & 31 == 5:
        return Picture(Entry.CLEAN, may_set_up=sets_up)
    entry = Entry.OPEN if recovery_point and _starts_intra(slices) else Entry.NONE
    return Picture(entry, disposable=bool(slices) and not needed, may_set_up=sets_up)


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


def _hevc(units: list[memoryview]) -> Picture:
    kinds, layer = [], 0
    for unit in units:
        kind = unit[0] >> 1 & 63
        if kind not in (35, 38, 39, 40):  # Delimiters, filler and SEI.
            kinds.append(kind)
        if kind < 32 and len(unit) > 1:
            if unit[0] & 128:  # No encoder sets this bit.
                raise BadVideoError(_OVERWRITTEN)
            layer = max(layer, (unit[1] & 7) - 1)
    sets_up = any(is_sequence_header("hevc", unit) for unit in units)
    if any(kind in (19, 20) for kind in kinds):
        return Picture(Entry.CLEAN, may_set_up=sets_up)
    if any(16 <= kind <= 21 for kind in kinds):
        return Picture(Entry.OPEN, may_set_up=sets_up)
    # The even types up to 14 are the sub-layer non-reference pictures.
    disposable = bool(kinds) and all(kind <= 14 and kind % 2 == 0 for kind in kinds)
    return Picture(Entry.NONE, disposable, layer, sets_up)


def _vp9(first_byte: int) -> Picture:
    # After the marker and profile come show_existing_frame and frame_type, both 0 on a keyframe.
    shift = 1 if first_byte & 0x30 == 0x30 else 2
    return Picture(Entry.NONE if first_byte >> shift & 3 else Entry.CLEAN)


def _mpeg2(units: list[memoryview]) -> Picture:
    types = [unit[2] >> 3 & 7 for unit in units if unit[0] == 0 and len(unit) > 2]
    entry = Entry.OPEN if types[:1] == [1] else Entry.NONE
    return Picture(entry, disposable=set(types) == {3})  # Nothing refers to a B picture.


def _mpeg4(units: list[memoryview]) -> Picture:
    # Xvid stores a B picture in the packet before its own, and flags placeholders as keyframes.
    first = next((unit for unit in units if unit[0] == 0xB6), b"")
    intra = len(first) > MPEG4_PLACEHOLDER_BYTES and first[1] >> 6 == 0
    return Picture(Entry.OPEN if intra else Entry.NONE)

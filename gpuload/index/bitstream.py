"""What a packet's own headers say about the pictures that it needs and that need it."""

import struct
from collections.abc import Callable, Container, Iterable, Iterator
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from gpuload._common.errors import BadVideoError
from gpuload.index import av1
from gpuload.index.bits import Bits
from gpuload.index.markers import are_markers, sei_messages
from gpuload.index.types import NumberedPacket, StreamInfo
from gpuload.index.units import (
    MPEG_CODECS,
    NAL_CODECS,
    is_parameter_set,
    is_slice,
    length_size,
    nal_units,
    unescaped,
)

PARSED_CODECS = (*NAL_CODECS, *MPEG_CODECS, "vp8", "vp9", "av1")

NEVER_WRITE_ZEROS = NAL_CODECS
"""Their encoders break up any run of three zeros in a picture."""

MPEG4_PLACEHOLDER_BYTES = 24
"""An MPEG-4 packet this small may be a "not coded" placeholder, with no picture of its own."""

_LENGTH_AND_HEADER = {"h264": struct.Struct(">I2sx"), "hevc": struct.Struct(">I3s")}
_ZEROS = bytes(8)
_OVERWRITTEN = "a packet is damaged (part of it is overwritten). Replace the file."
_H264_B, _H264_I = 1, 2


class Entry(IntEnum):
    """Whether decoding can start at a picture."""

    NONE = 0
    INTRA = 1
    """It refers to no other picture, but nothing says that later ones do not refer past it."""
    OPEN = 2
    """Exact for this picture and those shown after it: a CRA, or an intra recovery point."""
    CLEAN = 3
    """Nothing refers back across it: an IDR picture."""


class Picture(NamedTuple):
    entry: Entry
    disposable: bool = False
    """No picture of its own temporal layer or below needs anything in this packet."""
    layer: int = 0
    may_set_up: bool = True
    """It may hold a header that changes the decoder's settings."""
    is_b: bool = False
    """It is a B picture, and so may be shown before one that is stored before it."""
    is_shown: bool = True
    """Otherwise the packet holds only headers or markers, or a picture for others to refer to."""
    has_header: bool = True
    """The header of a picture was found in the bytes that were given."""


def read_picture(stream: StreamInfo, data: memoryview) -> Picture:
    """Read a packet's headers. Outside ``PARSED_CODECS``, the index's keyframes are trusted."""
    return picture_reader(stream)(data)


def picture_reader(stream: StreamInfo) -> Callable[[memoryview], Picture]:
    """Return :func:`read_picture` for one stream, which is quicker for many packets."""
    if stream.codec in NAL_CODECS:
        return _packet_reader(stream.codec, length_size(stream))
    if stream.codec in MPEG_CODECS:
        read = _mpeg4 if stream.codec == "mpeg4" else _mpeg2
        return lambda data: read(nal_units(data, 0))
    return {"vp8": _vp8, "vp9": _vp9, "av1": _av1}.get(stream.codec, lambda _: Picture(Entry.CLEAN))


def join_to_pictures(
    stream: StreamInfo, packets: Iterable[NumberedPacket], unshown: Container[int]
) -> Iterator[NumberedPacket]:
    """Put each packet of mere headers or markers before the next, as a decoder fails on it."""
    has_hidden_pictures, waiting = stream.codec in ("vp8", "vp9"), b""
    for packet in packets:
        if packet.number in unshown and not has_hidden_pictures:
            waiting += packet.data
        else:
            yield packet._replace(data=memoryview(waiting + packet.data)) if waiting else packet
            waiting = b""


def check_for_holes(stream: StreamInfo, data: memoryview) -> None:
    """Refuse zeros within an H.264 or HEVC picture, which a decoder might only patch up."""
    for unit in nal_units(data, length_size(stream)):
        if is_slice(stream.codec, unit) and _ZEROS in unit.tobytes().rstrip(b"\0"):
            raise BadVideoError(_OVERWRITTEN)


@cache
def _packet_reader(codec: str, size_bytes: int) -> Callable[[memoryview], Picture]:
    """Most packets are one unit, whose first two or three bytes say all that is needed."""
    read_units, start = _h264 if codec == "h264" else _hevc, _LENGTH_AND_HEADER[codec]
    unpack, least_bytes = start.unpack_from, start.size
    by_header: dict[bytes, Picture] = {}

    def read(data: memoryview) -> Picture:
        if size_bytes == 4 and (length := len(data)) >= least_bytes:
            size, header = unpack(data)
            if size == length - 4:
                if picture := by_header.get(header):
                    return picture
                if (picture := read_units([memoryview(header)])).has_header:
                    return by_header.setdefault(header, picture)
        return read_units(nal_units(data, size_bytes))

    return read


def _without_picture(codec: str, units: list[memoryview]) -> Picture:
    return Picture(Entry.NONE, is_shown=not are_markers(codec, units), has_header=False)


def _h264(units: list[memoryview]) -> Picture:
    _require_no_lost_picture(units)
    slices, messages, needed, sets_up = [], [], False, False
    for unit in units:
        header = unit[0]
        kind = header & 31
        if kind in (1, 2, 5):
            if header & 128:  # No encoder sets this bit.
                raise BadVideoError(_OVERWRITTEN)
            slices.append(unit)
            needed |= kind == 5 or bool(header & 0x60)  # These bits are nal_ref_idc.
        elif kind == 6:
            messages.append(unit)
        elif kind not in (9, 12):  # Anything but delimiters and filler may matter later.
            needed = True
            sets_up |= is_parameter_set("h264", unit)
    if not slices:
        return _without_picture("h264", units)
    if slices[0][0] & 31 == 5:
        return Picture(Entry.CLEAN, may_set_up=sets_up)
    entry, (_, first_kind) = Entry.NONE, _h264_slice_start(slices[0])
    if first_kind == _H264_I and _starts_intra(slices):
        entry = Entry.OPEN if any(map(_has_recovery_point, messages)) else Entry.INTRA
    return Picture(entry, disposable=not needed, may_set_up=sets_up, is_b=first_kind == _H264_B)


def _require_no_lost_picture(units: list[memoryview]) -> None:
    """FFmpeg's parser puts a picture whose header is spoilt at the start of the next packet."""
    delimiters = [place for place, unit in enumerate(units) if unit[0] & 31 == 9]
    if len(delimiters) > 1:
        between = units[delimiters[0] : delimiters[1]]
        if not any(is_slice("h264", unit) for unit in between) and not are_markers("h264", between):
            raise BadVideoError(_OVERWRITTEN)


def _has_recovery_point(sei: memoryview) -> bool:
    return any(kind == 6 for kind, _ in sei_messages(unescaped(sei[1:])))


def _starts_intra(slices: list[memoryview]) -> bool:
    """Whether every slice of the first frame or field is an I slice."""
    for number, unit in enumerate(slices):
        first_macroblock, kind = _h264_slice_start(unit)
        if number and not first_macroblock:
            break  # The second field, which may be predicted from the first.
        if kind != _H264_I:
            return False
    return True


def _h264_slice_start(unit: memoryview) -> tuple[int, int]:
    """Return a slice's first macroblock and its type, or -1 for both if it is too short."""
    bits = Bits(unit[1:9])
    try:
        return bits.unsigned(), bits.unsigned() % 5
    except EOFError:
        return -1, -1


def _hevc(units: list[memoryview]) -> Picture:
    kinds, slices, layer = [], [], 0
    for unit in units:
        kind = unit[0] >> 1 & 63
        if kind not in (35, 38, 39, 40):  # Delimiters, filler and SEI.
            kinds.append(kind)
        if kind < 32 and len(unit) > 2:
            if unit[0] & 128:  # No encoder sets this bit.
                raise BadVideoError(_OVERWRITTEN)
            slices.append(unit)
            layer = max(layer, (unit[1] & 7) - 1)
    sets_up = any(is_parameter_set("hevc", unit) for unit in units)
    if not slices:
        return _without_picture("hevc", units)
    if any(kind in (19, 20) for kind in kinds):
        return Picture(Entry.CLEAN, may_set_up=sets_up)
    if any(16 <= kind <= 21 for kind in kinds):
        return Picture(Entry.OPEN, may_set_up=sets_up)
    # The even types up to 14 are the sub-layer non-reference pictures.
    disposable = all(kind <= 14 and kind % 2 == 0 for kind in kinds)
    is_b = slices[0][2] >> 5 == 0b111  # The first slice, with parameter set 0, is of type 0.
    return Picture(Entry.NONE, disposable, layer, sets_up, is_b)


def _vp8(data: memoryview) -> Picture:
    tag = int.from_bytes(data[:3], "little")
    is_inter, is_shown, first_part_bytes = tag & 1, tag & 16, tag >> 5
    is_hidden = is_inter and not is_shown and 0 < first_part_bytes < len(data)
    return Picture(Entry.NONE if is_inter else Entry.CLEAN, is_shown=not is_hidden)


def _vp9(data: memoryview) -> Picture:
    # After the marker and profile come show_existing_frame, frame_type and show_frame.
    fields = data[0] >> (0 if data[0] & 0x30 == 0x30 else 1) & 0b111
    has_marker, has_several_frames = data[0] >> 6 == 0b10, data[-1] >> 5 == 0b110
    is_hidden = has_marker and fields == 0b010 and not has_several_frames
    return Picture(Entry.NONE if fields & 0b110 else Entry.CLEAN, is_shown=not is_hidden)


def _av1(data: memoryview) -> Picture:
    # Only a keyframe that is shown at once replaces all the pictures that the decoder keeps.
    entries = {"shown": Entry.CLEAN, "hidden": Entry.INTRA, None: Entry.NONE}
    return Picture(entries[av1.opening_keyframe(data)])


def _mpeg2(units: list[memoryview]) -> Picture:
    types = [unit[2] >> 3 & 7 for unit in units if unit[0] == 0 and len(unit) > 2]
    if not types:
        return _without_picture("mpeg2video", units)
    entry = Entry.OPEN if types[:1] == [1] else Entry.NONE
    is_b = set(types) == {3}  # Nothing refers to a B picture.
    return Picture(entry, disposable=is_b, is_b=is_b)


def _mpeg4(units: list[memoryview]) -> Picture:
    # Xvid stores a B picture in the packet before its own, and flags placeholders as keyframes.
    # So even a packet with no picture in it may give one.
    first = next((unit for unit in units if unit[0] == 0xB6 and len(unit) > 1), None)
    if first is None:
        return Picture(Entry.NONE, has_header=False)
    is_intra = len(first) > MPEG4_PLACEHOLDER_BYTES and first[1] >> 6 == 0
    return Picture(Entry.OPEN if is_intra else Entry.NONE, is_b=first[1] >> 6 == 2)

"""Where a container's own chain of headers breaks.

FFmpeg skips to the next header that it can read, and says nothing. The frames in between would
then pass for a pause, or the file for a shorter one.
"""

import struct
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

_HEAD_BYTES = 16
_LONGEST_PACK = 4096
_ZEROS_IN_A_PACKET = 8
"""A whole packet seldom ends in so many."""
_PADDING = b"\0\xff\t\n\r\x1a" + bytes(range(32, 127))

_SEGMENT, _CLUSTER = 0x18538067, 0x1F43B675
_MATROSKA_ELEMENTS = {
    *(0x1A45DFA3, 0x114D9B74, 0x1549A966, 0x1654AE6B, 0x1C53BB6B, 0x1941A469, 0x1043A770),
    *(0x1254C367, 0xEC, 0xBF, 0xE7, 0x5854, 0xA7, 0xAB, 0xA3, 0xA0, 0xAF),
}
"""All else that may lie at the top, in a segment or in a cluster."""

_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")


class Readable(Protocol):
    def size(self) -> int: ...

    def read_at(self, position: int, count: int) -> bytes: ...


class Break(NamedTuple):
    position: int
    clean: bool
    """The file ends too soon, and every packet read before ``position`` is whole."""


def first_break(file: Readable, format_name: str) -> Break | None:
    """``format_name`` is FFmpeg's. For a container that is not known here, nothing is found."""
    check = _CHECKS.get(format_name.partition(",")[0])
    return check(file, file.size()) if check else None


def is_padding(file: Readable, position: int) -> bool:
    """Whether only zeros, filler or plain text lie from here on, as tools add after a whole file.

    Zeros that begin before this place may have overwritten the end of the last packet.
    """
    if not any(file.read_at(max(position - _ZEROS_IN_A_PACKET, 0), _ZEROS_IN_A_PACKET)):
        return False
    while data := file.read_at(position, 1 << 20):
        if data.translate(None, _PADDING):
            return False
        position += len(data)
    return True


def _unless_padding(file: Readable, found: Break | None, stated_size: float = 0) -> Break | None:
    """The chain of headers may stop where the file has ended, by its own account if it has one."""
    if found and stated_size <= found.position < file.size() and is_padding(file, found.position):
        return None
    return found


def _walk(
    file: Readable, position: int, end: int, size: int, step: Callable[[bytes], int | None]
) -> Break | None:
    """Go from header to header. ``step`` says how far the next one is, or that this is none."""
    while position < min(end, size):
        head = file.read_at(position, _HEAD_BYTES)
        distance = step(head.ljust(_HEAD_BYTES, b"\0"))
        if not distance:
            return Break(position, clean=len(head) < _HEAD_BYTES)
        if position + distance > size:
            return Break(position, clean=True)
        position += distance
    return Break(size, clean=True) if size < end else None


def _is_name(letters: bytes) -> bool:
    return all(32 <= letter < 127 for letter in letters)


def _element(head: bytes) -> tuple[int, int, int | None]:
    """A Matroska element's id, its header's length, and its body's if that is stated."""
    id_width = min(9 - head[0].bit_length(), 4)  # Leading zeros give a number's width.
    width = 9 - head[id_width].bit_length()
    unknown = (1 << 7 * width) - 1
    body = int.from_bytes(head[id_width : id_width + width]) & unknown
    return int.from_bytes(head[:id_width]), id_width + width, None if body == unknown else body


def _matroska(file: Readable, size: int) -> Break | None:
    def step(head: bytes) -> int | None:
        kind, header, body = _element(head)
        if kind in (_SEGMENT, _CLUSTER):
            return header
        return header + body if kind in _MATROSKA_ELEMENTS and body is not None else None

    start = step(file.read_at(0, _HEAD_BYTES).ljust(_HEAD_BYTES, b"\0")) or 0
    kind, header, body = _element(file.read_at(start, _HEAD_BYTES).ljust(_HEAD_BYTES, b"\0"))
    if kind == _SEGMENT and body:
        return _walk(file, start, start + header + body, size, step)
    return _unless_padding(file, _walk(file, start, size, size, step))


def _flv(file: Readable, size: int) -> Break | None:
    def step(head: bytes) -> int | None:  # The size of the tag before, and then a tag.
        return 15 + int.from_bytes(head[5:8]) if head[4] & 31 in (8, 9, 15, 18) else None

    field = file.read_at(0, 2048).partition(b"\0\x08filesize\0")[2][:8].ljust(8, b"\0")
    (stated,) = struct.unpack(">d", field)
    walked = _walk(file, int.from_bytes(file.read_at(5, 4)), size - 4, size, step)
    if walked and _unless_padding(file, walked._replace(position=walked.position + 4), stated):
        return walked
    return Break(size, clean=True) if size < stated else None


def _mp4(file: Readable, size: int) -> Break | None:
    names = set()

    def step(head: bytes) -> int | None:
        length, name = int.from_bytes(head[:4]), head[4:8]
        names.add(name)
        length = int.from_bytes(head[8:]) if length == 1 else length
        return length if length >= 8 and _is_name(name) else None

    found = _unless_padding(file, _walk(file, 0, size, size, step))
    # Without fragments, the tables list every packet, and cameras put all sorts after the boxes.
    if found is None or b"moof" not in names:
        return None
    in_packets = found.clean and file.read_at(found.position + 4, 4) == b"mdat"
    return Break(size, clean=True) if in_packets else found


def _transport_stream(file: Readable, size: int) -> Break | None:
    head = file.read_at(0, 2048)
    for unit in (188, 192, 204):
        start = next((n for n in range(unit) if set(head[n::unit]) == {0x47}), None)
        if start is None:
            continue
        before_mark = 4 if unit == 192 else 0
        for position in range(start, size, unit << 12):
            marks = np.frombuffer(file.read_at(position, unit << 12), np.uint8)[::unit]
            if len(wrong := np.flatnonzero(marks != 0x47)):
                end = position + int(wrong[0]) * unit
                return None if is_padding(file, end - before_mark) else Break(end, clean=False)
        rest = (size - start + before_mark) % unit
        is_cut = file.read_at(size - rest + before_mark, 1) == b"\x47"
        is_whole = not rest or (not is_cut and is_padding(file, size - rest))
        return None if is_whole else Break(size, clean=False)
    return None


def _program_stream(file: Readable, size: int) -> Break | None:
    def step(head: bytes) -> int | None:
        if not head.startswith(b"\0\0\1"):
            return None if any(head[:3]) else 1  # Video CDs have zeros between packs.
        if head[3] == 0xBA:  # A pack header, of MPEG-2 or MPEG-1.
            return 14 + (head[13] & 7) if head[4] & 0x40 else 12
        return 4 if head[3] == 0xB9 else 6 + int.from_bytes(head[4:6])

    start = file.read_at(0, 4096).find(b"\0\0\1\xba")
    if start < 0 or file.read_at(0, 4) == b"RIFF":
        return None
    end, limit = size, size
    if (zeros_start := _start_of_last_zeros(file)) < size - _LONGEST_PACK:
        end, limit = zeros_start, zeros_start + _ZEROS_IN_A_PACKET
    found = _unless_padding(file, _walk(file, start, end, limit, step))
    return found and found._replace(clean=False)  # A picture runs on through many packets.


def _start_of_last_zeros(file: Readable) -> int:
    for start in reversed(range(0, file.size(), 1 << 16)):
        if data := file.read_at(start, 1 << 16).rstrip(b"\0"):
            return start + len(data)
    return 0


def _avi(file: Readable, size: int) -> Break | None:
    def step(head: bytes) -> int | None:
        if head[:4] in (b"RIFF", b"LIST"):
            return 12
        length = int.from_bytes(head[4:8], "little")
        return 8 + length + length % 2 if _is_name(head[:4]) else None

    length = int.from_bytes(file.read_at(4, 4), "little")
    stated = 0 if length == 0xFFFFFFFF else 8 + length
    return _unless_padding(file, _walk(file, 0, max(size, stated), size, step), stated)


def _asf(file: Readable, size: int) -> Break | None:
    properties = file.read_at(0, 1 << 16).partition(_ASF_FILE_PROPERTIES)[2]
    broadcast = int.from_bytes(properties[72:73]) & 1
    whole = broadcast or size >= int.from_bytes(properties[24:32], "little")
    return None if whole else Break(size, clean=False)


def _gif(file: Readable, size: int) -> Break | None:
    start = max(size - (1 << 16), 0)
    place = file.read_at(start, size - start).rfind(b"\0;")
    has_trailer = place >= 0 and (
        start + place >= size - 256 or is_padding(file, start + place + 2)
    )
    return None if has_trailer else Break(size, clean=False)


_CHECKS = {
    "asf": _asf,
    "avi": _avi,
    "flv": _flv,
    "gif": _gif,
    "matroska": _matroska,
    "mov": _mp4,
    "mpeg": _program_stream,
    "mpegts": _transport_stream,
}

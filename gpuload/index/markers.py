"""Telling a packet of mere headers or markers from a picture whose header damage has spoilt.

The first is left out of a video's frames. The second must stay, so that its clips are refused.
"""

from collections.abc import Iterator

from gpuload.index.units import NAL_CODECS, is_parameter_set, unescaped

_LONGEST_HEADER = 256
_LONGEST_PICTURE_SET = 32
_MPEG_HEADERS = (0xB2, 0xB3, 0xB5, 0xB7, 0xB8)


def are_markers(codec: str, units: list[memoryview]) -> bool:
    """Whether these units, of H.264, HEVC or MPEG-2, are all well formed and none is a picture."""
    return bool(units) and all(_is_marker(codec, bytes(unit).rstrip(b"\0")) for unit in units)


def sei_messages(payload: bytes) -> Iterator[tuple[int, int]]:
    """Yield the type of each message in an SEI unit's payload, and where it ends."""
    position = 0
    while position + 2 < len(payload):
        fields = []
        for _ in ("type", "size"):  # Each is a run of 255s and a last byte, summed.
            start = position
            while position < len(payload) and payload[position] == 255:
                position += 1
            position += 1
            fields.append(sum(payload[start:position]))
        position += fields[1]
        yield fields[0], position


def _is_marker(codec: str, unit: bytes) -> bool:
    if codec not in NAL_CODECS:
        return 0 < len(unit) <= _LONGEST_HEADER and unit[0] in _MPEG_HEADERS
    if not unit or unit[0] & 128:
        return False
    if codec == "h264":
        names = {6: "sei", 8: "picture set", 9: "delimiter", 10: "end", 11: "end", 12: "filler"}
        name, payload = names.get(unit[0] & 31), unescaped(unit[1:])
    else:
        names = {34: "picture set", 35: "delimiter", 36: "end", 37: "end", 38: "filler"}
        name, payload = (names | {39: "sei", 40: "sei"}).get(unit[0] >> 1), unescaped(unit[2:])
    if name == "sei":
        ends = [end for _, end in sei_messages(payload)]
        return bool(ends) and payload[ends[-1] :] == b"\x80"
    if name == "filler":
        return payload.lstrip(b"\xff") == b"\x80"
    if name:
        return len(payload) <= {"picture set": _LONGEST_PICTURE_SET, "delimiter": 1, "end": 0}[name]
    return is_parameter_set(codec, unit) and len(payload) <= _LONGEST_HEADER

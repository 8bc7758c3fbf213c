"""A tiny picture to put before H.264 packets, which makes a reader cheap to open.

To learn a stream's pixel format, decord's FFmpeg decodes its first picture, and throws it away.
That is a keyframe, which costs as much as several other pictures.
"""

from functools import lru_cache

from gpuload.fetch.types import PacketRun
from gpuload.index import h264
from gpuload.index.sequence import parameter_sets
from gpuload.index.types import StreamInfo
from gpuload.index.units import is_parameter_set, is_sequence_header, length_size, packet_of

_SEQUENCE_SET, _PICTURE_SET = 31, 255
"""The last numbers that there are, so that the stream's own sets are not replaced."""


def _code(value: int) -> str:
    """Write an exponential Golomb code."""
    digits = f"{value + 1:b}"
    return "0" * (len(digits) - 1) + digits


def _unit(header: int, *fields: str) -> bytes:
    bits = "".join(fields) + "1"
    bits += "0" * (-len(bits) % 8)
    return bytes([header]) + int(bits, 2).to_bytes(len(bits) // 8)


_UNITS = (
    _unit(
        0x67,
        f"{66:08b}{0:08b}{10:08b}",  # The baseline profile, at level 1.
        _code(_SEQUENCE_SET),
        _code(0) + _code(2),  # Frame numbers have four bits, and give the order of display.
        _code(1) + "0",  # One reference, and no gaps.
        _code(0) + _code(0),  # One macroblock.
        "1100",  # It is progressive, and is not cropped or described further.
    ),
    _unit(
        0x68,
        _code(_PICTURE_SET) + _code(_SEQUENCE_SET),
        "00" + 3 * _code(0) + "000" + 3 * _code(0) + "000",  # Every other field is zero.
    ),
    _unit(
        0x65,
        _code(0) + _code(7) + _code(_PICTURE_SET),  # An I slice, from the first macroblock.
        "0000" + _code(0) + "00" + _code(0),  # The rest of its header is zero.
        _code(3) + _code(0) + _code(0) + "1",  # Flat grey, with no coefficients.
    ),
)


@lru_cache(maxsize=256)
def primer_for(stream: StreamInfo) -> PacketRun | None:
    """Return a run of one unwanted picture, or ``None`` if it might disturb this stream."""
    if stream.codec != "h264":
        return None
    try:
        if any(map(_has_our_number, parameter_sets(stream))):
            return None
    except EOFError:
        return None
    return PacketRun([memoryview(packet_of(_UNITS, length_size(stream)))], [0], [], {0}, [0])


def _has_our_number(unit: bytes) -> bool:
    if is_sequence_header("h264", unit):
        return h264.sequence_set(unit).number == _SEQUENCE_SET
    if not is_parameter_set("h264", unit):
        return False
    own = h264.picture_set(unit)
    return own is None or own.number == _PICTURE_SET

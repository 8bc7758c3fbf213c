"""What a stream's sequence header says. A GPU's decoder is made for one such header."""

from functools import lru_cache
from typing import NamedTuple

from gpuload.index import h264
from gpuload.index.bits import Bits
from gpuload.index.types import StreamInfo
from gpuload.index.units import is_sequence_header, length_size, nal_units, unescaped

_H264_BUFFER_BLOCKS = {42: 34_816, 50: 110_400, 52: 184_320, 255: 696_320}
"""Up to each level, the most macroblocks of earlier pictures that a decoder must keep."""
_MOST_KEPT_PICTURES = 16


class SequenceHeader(NamedTuple):
    coded_size: tuple[int, int]
    """The height and width with the padding that is decoded, but not shown."""
    starts_at_corner: bool
    """Nothing is cropped from the top or the left."""
    progressive: bool
    kept_pictures: int
    """The most pictures that a decoder may have to keep, to refer to or to reorder."""
    buffering: tuple[int, ...]
    """The fields from which a driver works out how many it really keeps."""


@lru_cache(maxsize=256)
def parameter_sets(stream: StreamInfo) -> tuple[bytes, ...]:
    """Return the units that the container holds apart from the packets, for H.264 and HEVC."""
    record = stream.extradata
    if not length_size(stream):
        unpadded = (bytes(unit).rstrip(b"\0") for unit in nal_units(memoryview(record), 0))
        return tuple(unit for unit in unpadded if unit)
    units = []
    position = 5 if stream.codec == "h264" else 22

    def take(count: int) -> bytes:
        nonlocal position
        position += count
        return record[position - count : position]

    def take_units(count: int) -> list[bytes]:
        return [take(int.from_bytes(take(2))) for _ in range(count)]

    if stream.codec == "h264":
        units += take_units(int.from_bytes(take(1)) & 31)  # The sequence parameter sets.
        units += take_units(int.from_bytes(take(1)))  # The picture parameter sets.
    else:
        for _ in range(int.from_bytes(take(1))):
            take(1)  # The type of this array's units.
            units += take_units(int.from_bytes(take(2)))
    return tuple(unit for unit in units if unit)


@lru_cache(maxsize=256)
def sequence_header(stream: StreamInfo) -> SequenceHeader | None:
    """For H.264 and HEVC: return ``None`` unless the container holds one that can be read."""
    read = _h264 if stream.codec == "h264" else _hevc
    units = [unit for unit in parameter_sets(stream) if is_sequence_header(stream.codec, unit)]
    try:
        headers = {read(unit) for unit in units}
    except EOFError:
        return None
    return headers.pop() if len(headers) == 1 else None


def may_reorder(stream: StreamInfo) -> bool:
    """Whether its headers allow pictures to be shown in another order than they are stored in."""
    if stream.codec != "h264" or stream.reorder_depth:
        return bool(stream.reorder_depth)
    # Here the depth may be only FFmpeg's guess, from the first few pictures.
    units = (unit for unit in parameter_sets(stream) if is_sequence_header("h264", unit))
    try:
        return any(own.order_bits or own.has_order_offsets for own in map(h264.sequence_set, units))
    except EOFError:
        return True


def hevc_sequence_number(unit: bytes) -> int:
    bits = Bits(unescaped(unit))
    _read_hevc_level(bits)
    return bits.unsigned()


def _h264(unit: bytes) -> SequenceHeader:
    own = h264.sequence_set(unit)
    blocks = next(blocks for most, blocks in _H264_BUFFER_BLOCKS.items() if own.level <= most)
    kept = min(max(blocks // (own.rows * own.columns), own.references), _MOST_KEPT_PICTURES)
    buffering = own.profile, own.constraints, own.level, own.references
    size = 16 * own.rows, 16 * own.columns
    return SequenceHeader(size, own.starts_at_corner, own.progressive, kept, buffering)


def _read_hevc_level(bits: Bits) -> tuple[int, int]:
    """Return the level, and how many temporal layers lie below the top one."""
    bits.take(20)  # The unit's header, and the number of its video parameter set.
    lower_layers = bits.take(3)
    bits.take(1 + 88)  # The nesting flag, and the profile.
    level = bits.take(8)
    present = [(bits.take(1), bits.take(1)) for _ in range(8 if lower_layers else 0)]
    for has_profile, has_level in present[:lower_layers]:
        bits.take(88 * has_profile + 8 * has_level)
    return level, lower_layers


def _hevc(unit: bytes) -> SequenceHeader:
    bits = Bits(unescaped(unit))
    level, lower_layers = _read_hevc_level(bits)
    bits.unsigned()  # The set's number.
    bits.take(bits.unsigned() == 3)  # The chroma format, and whether its planes are coded apart.
    width, height = bits.unsigned(), bits.unsigned()
    left, _, top, _ = (bits.unsigned() for _ in range(4)) if bits.take(1) else (0, 0, 0, 0)
    for _ in range(3):  # The two depths, and the width of picture order counts.
        bits.unsigned()
    kept = 0
    for _ in range(lower_layers + 1 if bits.take(1) else 1):
        kept = bits.unsigned() + 1
        bits.unsigned()  # How many pictures may be reordered.
        bits.unsigned()  # How late one may be.
    buffering = level, kept
    kept = min(kept, _MOST_KEPT_PICTURES)
    return SequenceHeader((height, width), not (left or top), True, kept, buffering)

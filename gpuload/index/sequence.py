"""What a stream's sequence header says. A GPU's decoder is made for one such header."""

from functools import lru_cache
from typing import NamedTuple

from gpuload.index.bits import Bits
from gpuload.index.bitstream import is_sequence_header, length_size, nal_units
from gpuload.index.types import StreamInfo

_BROKEN_UP_ZEROS = b"\0\0\3"
_H264_HIGH_PROFILES = (44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244)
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
        headers = {read(Bits(unit.replace(_BROKEN_UP_ZEROS, bytes(2)))) for unit in units}
    except EOFError:
        return None
    return headers.pop() if len(headers) == 1 else None


def _h264(bits: Bits) -> SequenceHeader:
    bits.take(8)  # The unit's header.
    profile, constraints, level = bits.take(8), bits.take(8), bits.take(8)
    bits.unsigned()  # The set's number.
    if profile in _H264_HIGH_PROFILES:
        _skip_h264_sample_format(bits)
    bits.unsigned()  # The width of frame numbers.
    _skip_h264_picture_order(bits)
    references = bits.unsigned()
    bits.take(1)  # Whether frame numbers may have gaps.
    columns, rows = bits.unsigned() + 1, bits.unsigned() + 1
    progressive = bool(bits.take(1))
    if not progressive:
        rows *= 2
        bits.take(1)  # Whether each macroblock chooses between frames and fields.
    bits.take(1)  # How direct prediction is inferred.
    left, _, top, _ = (bits.unsigned() for _ in range(4)) if bits.take(1) else (0, 0, 0, 0)
    blocks = next(blocks for most, blocks in _H264_BUFFER_BLOCKS.items() if level <= most)
    kept = min(max(blocks // (rows * columns), references), _MOST_KEPT_PICTURES)
    buffering = profile, constraints, level, references
    return SequenceHeader(
        (16 * rows, 16 * columns), not (left or top), progressive, kept, buffering
    )


def _skip_h264_sample_format(bits: Bits) -> None:
    is_444 = bits.unsigned() == 3
    bits.take(is_444)  # Whether the planes are coded apart.
    bits.unsigned()  # The depth of luma.
    bits.unsigned()  # The depth of chroma.
    bits.take(1)  # Whether it may be lossless.
    scaling_lists = (12 if is_444 else 8) if bits.take(1) else 0
    for number in range(scaling_lists):
        length, scale = (16 if number < 6 else 64) if bits.take(1) else 0, 8
        for _ in range(length):
            scale = (scale + bits.signed()) % 256
            if not scale:
                break


def _skip_h264_picture_order(bits: Bits) -> None:
    kind = bits.unsigned()
    if kind == 0:
        bits.unsigned()
    elif kind == 1:  # A flag, two offsets, and a cycle of more offsets.
        bits.take(1)
        bits.signed()
        bits.signed()
        for _ in range(bits.unsigned()):
            bits.signed()


def _hevc(bits: Bits) -> SequenceHeader:
    bits.take(20)  # The unit's header, and the number of its video parameter set.
    lower_layers = bits.take(3)
    bits.take(1 + 88)  # The nesting flag, and the profile.
    level = bits.take(8)
    present = [(bits.take(1), bits.take(1)) for _ in range(8 if lower_layers else 0)]
    for has_profile, has_level in present[:lower_layers]:
        bits.take(88 * has_profile + 8 * has_level)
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

"""The fields of H.264's parameter sets. Reading one that is cut short raises ``EOFError``."""

from functools import lru_cache
from typing import NamedTuple

from gpuload.index.bits import Bits
from gpuload.index.units import unescaped

_HIGH_PROFILES = (44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244)


class SequenceSet(NamedTuple):
    profile: int
    constraints: int
    level: int
    number: int
    has_chroma: bool
    has_separate_planes: bool
    frame_number_bits: int
    order_bits: int
    """The width of the picture order count in a slice's header, or 0 if it has none."""
    has_order_offsets: bool
    """A slice's header has an offset to the order count in its place."""
    references: int
    rows: int
    columns: int
    """A frame's size in macroblocks."""
    progressive: bool
    starts_at_corner: bool


class PictureSet(NamedTuple):
    number: int
    sequence_set: int
    orders_each_field: bool
    list_lengths: tuple[int, int]
    weighs_p: bool
    weighs_b: bool
    has_redundant_slices: bool


@lru_cache(maxsize=256)
def sequence_set(unit: bytes) -> SequenceSet:
    bits = Bits(unescaped(unit[1:]))
    profile, constraints, level, number = bits.take(8), bits.take(8), bits.take(8), bits.unsigned()
    has_chroma, has_separate_planes = True, False
    if profile in _HIGH_PROFILES:
        has_chroma, has_separate_planes = _read_sample_format(bits)
    frame_number_bits = bits.unsigned() + 4
    order_bits, has_order_offsets = _read_picture_order(bits)
    references = bits.unsigned()
    bits.take(1)  # Whether frame numbers may have gaps.
    columns, rows = bits.unsigned() + 1, bits.unsigned() + 1
    progressive = bool(bits.take(1))
    if not progressive:
        rows *= 2
        bits.take(1)  # Whether each macroblock chooses between frames and fields.
    bits.take(1)  # How direct prediction is inferred.
    left, _, top, _ = (bits.unsigned() for _ in range(4)) if bits.take(1) else (0, 0, 0, 0)
    return SequenceSet(
        profile,
        constraints,
        level,
        number,
        has_chroma,
        has_separate_planes,
        frame_number_bits,
        order_bits,
        has_order_offsets,
        references,
        rows,
        columns,
        progressive,
        starts_at_corner=not (left or top),
    )


@lru_cache(maxsize=256)
def picture_set(unit: bytes) -> PictureSet | None:
    """Return ``None`` for a set with slice groups, which FFmpeg does not decode."""
    bits = Bits(unescaped(unit[1:]))
    number, sequence_number = bits.unsigned(), bits.unsigned()
    bits.take(1)  # The entropy coder.
    orders_each_field = bool(bits.take(1))
    if bits.unsigned():
        return None
    list_lengths = bits.unsigned() + 1, bits.unsigned() + 1
    weighs = bool(bits.take(1)), bits.take(2) == 1
    for _ in range(3):  # The first quantisers.
        bits.signed()
    bits.take(2)  # How deblocking and intra prediction are controlled.
    has_redundant_slices = bool(bits.take(1))
    return PictureSet(
        number, sequence_number, orders_each_field, list_lengths, *weighs, has_redundant_slices
    )


def _read_sample_format(bits: Bits) -> tuple[bool, bool]:
    """Return ``has_chroma`` and ``has_separate_planes``."""
    chroma_format = bits.unsigned()
    is_444 = chroma_format == 3
    has_separate_planes = bool(bits.take(is_444))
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
    return bool(chroma_format) and not has_separate_planes, has_separate_planes


def _read_picture_order(bits: Bits) -> tuple[int, bool]:
    """Return ``order_bits`` and ``has_order_offsets``."""
    kind = bits.unsigned()
    if kind == 0:
        return bits.unsigned() + 4, False
    if kind != 1:
        return 0, False
    has_order_offsets = not bits.take(1)
    bits.signed()  # Two offsets, and a cycle of more offsets.
    bits.signed()
    for _ in range(bits.unsigned()):
        bits.signed()
    return 0, has_order_offsets

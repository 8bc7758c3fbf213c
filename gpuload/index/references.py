"""Proving that H.264 can be decoded from an I picture that does not promise it.

Only an IDR picture or a recovery point says that later pictures do not refer to earlier ones. For
a plain I picture, the slices' headers show it: they say which pictures each slice may refer to. A
decoder would patch up a missing one without a word.
"""

from collections.abc import Iterable
from typing import NamedTuple

from gpuload.index import h264
from gpuload.index.bits import Bits
from gpuload.index.sequence import parameter_sets
from gpuload.index.types import StreamInfo
from gpuload.index.units import length_size, nal_units, unescaped

RECOVERY_POINT = bytes.fromhex("060601c480")
"""An SEI unit that tells a decoder that pictures are exact from the next one on."""

_HEADER_BYTES = 256
_P, _B, _I = 0, 1, 2


class _NotProvenError(Exception):
    """The stream uses fields or long-term references, which are not followed, or is damaged."""


class _Slice(NamedTuple):
    sequence: h264.SequenceSet
    frame_number: int
    list_lengths: list[int]
    """An I slice has no list of references, a P slice one, and a B slice two."""
    moved_to_front: list[list[int]]
    """For each list, the frame numbers that it starts with in place of the usual order."""
    is_reference: bool
    removed: list[int] | None
    """The frames that it drops from the decoder. With ``None``, the oldest makes room."""


def needs_nothing_earlier(
    stream: StreamInfo, preamble: bytes, packets: Iterable[tuple[int, memoryview]]
) -> bool:
    """Whether the first of these pictures, and those shown after it, refer only to each other.

    Each packet comes with its place in the order of display. They are taken only until no other
    picture can be left in the decoder. Any doubt gives ``False``.
    """
    headers, kept, size_bytes = _Headers(), _KeptPictures(), length_size(stream)
    try:
        headers.take_sets([*parameter_sets(stream), *nal_units(memoryview(preamble), size_bytes)])
        for order, packet in packets:
            units = nal_units(packet, size_bytes)
            headers.take_sets(units)
            if nal_slices := [unit for unit in units if unit[0] & 31 in (1, 2, 5)]:
                if nal_slices[0][0] & 31 == 5:
                    return True
                if not kept.take([headers.read(unit) for unit in nal_slices], order):
                    return False
                if kept.holds_nothing_earlier():
                    return True
    except (_NotProvenError, EOFError):
        return False
    return True


class _KeptPictures:
    """The reference pictures in a decoder that started at the I picture."""

    def __init__(self) -> None:
        self._orders: dict[int, int] = {}
        """Each picture's place in the order of display, by its frame number, oldest first."""
        self._first_order = 0
        self._last_number: int | None = None
        self._most_earlier = 0
        """How many pictures from before the I picture a decoder of the whole file may hold."""

    def take(self, slices: list[_Slice], order: int) -> bool:
        """Go on to the next picture, and return whether all that it may refer to is exact."""
        first = slices[0]
        if self._last_number is None:
            self._first_order, self._most_earlier = order, first.sequence.references
        elif (first.frame_number - self._last_number) % (1 << first.sequence.frame_number_bits) > 1:
            raise _NotProvenError  # A reference picture is missing.
        is_leading = order < self._first_order  # It is decoded, but never used.
        if not (is_leading or all(self._is_exact(own, order) for own in slices)):
            return False
        if first.is_reference:
            self._keep(first, order)
        return self._last_number is not None

    def holds_nothing_earlier(self) -> bool:
        return self._most_earlier <= 0 and min(self._orders.values()) >= self._first_order

    def _keep(self, picture: _Slice, order: int) -> None:
        room = max(picture.sequence.references, 1)
        if picture.removed is None and len(self._orders) >= room:
            del self._orders[next(iter(self._orders))]
        for number in picture.removed or ():
            if self._orders.pop(number, None) is None:
                self._most_earlier -= 1
        self._orders[picture.frame_number], self._last_number = order, picture.frame_number
        self._most_earlier = min(self._most_earlier, room - len(self._orders))

    def _is_exact(self, own: _Slice, order: int) -> bool:
        lists = zip(own.list_lengths, own.moved_to_front, self._usual(own, order), strict=False)
        for length, moved, usual in lists:
            used = [*moved, *(number for number in usual[:length] if number not in moved)][:length]
            orders = [self._orders.get(number, -1) for number in used]
            if len(used) < length or min(orders) < self._first_order:
                return False
        return True

    def _usual(self, own: _Slice, order: int) -> list[list[int]]:
        """Return each list in its usual order, up to where an earlier picture could be."""
        if len(own.list_lengths) < 2:
            return [list(reversed(self._orders))]
        as_shown = sorted(self._orders, key=self._orders.__getitem__)
        before = [number for number in reversed(as_shown) if self._orders[number] < order]
        after = as_shown[len(before) :]
        # With no picture after it, the second list has its first two swapped.
        first = before if self._most_earlier > 0 else before + after
        return [first, after + before if after else []]


class _Headers:
    """Reads slices' headers, with the parameter sets that it has met."""

    def __init__(self) -> None:
        self._sequences: dict[int, h264.SequenceSet] = {}
        self._pictures: dict[int, h264.PictureSet] = {}

    def take_sets(self, units: Iterable[bytes | memoryview]) -> None:
        for unit in units:
            if unit[0] & 31 == 7:
                sequence = h264.sequence_set(bytes(unit))
                self._sequences[sequence.number] = sequence
            elif unit[0] & 31 == 8 and (picture := h264.picture_set(bytes(unit))):
                self._pictures[picture.number] = picture

    def read(self, unit: memoryview) -> _Slice:
        bits = Bits(unescaped(unit[1:_HEADER_BYTES]))
        bits.unsigned()  # The first macroblock.
        kind = bits.unsigned() % 5
        picture = self._pictures.get(bits.unsigned())
        sequence = picture and self._sequences.get(picture.sequence_set)
        if not picture or not sequence or kind > _I:
            raise _NotProvenError
        bits.take(2 * sequence.has_separate_planes)
        number = bits.take(sequence.frame_number_bits)
        if bits.take(not sequence.progressive):
            raise _NotProvenError  # It is a field.
        bits.take(sequence.order_bits)
        is_ordered = bool(sequence.order_bits) or sequence.has_order_offsets
        for _ in range(sequence.has_order_offsets + (is_ordered and picture.orders_each_field)):
            bits.signed()
        if picture.has_redundant_slices:
            bits.unsigned()
        bits.take(kind == _B)  # How direct prediction works.

        lengths = list(picture.list_lengths[: {_I: 0, _P: 1, _B: 2}[kind]])
        if lengths and bits.take(1):
            lengths = [bits.unsigned() + 1 for _ in lengths]
        numbers = 1 << sequence.frame_number_bits
        moved = [_read_moves(bits, number, numbers) for _ in lengths]
        is_reference = bool(unit[0] & 0x60)
        if is_reference and (picture.weighs_b if kind == _B else picture.weighs_p) and lengths:
            _skip_weights(bits, sum(lengths), has_chroma=sequence.has_chroma)
        removed = _read_removals(bits, number, numbers) if is_reference and bits.take(1) else None
        return _Slice(sequence, number, lengths, moved, is_reference, removed)


def _read_moves(bits: Bits, number: int, numbers: int) -> list[int]:
    """Each frame number is given as a step from the one before, and they wrap at ``numbers``."""
    moved: list[int] = []
    has_moves = bits.take(1)
    while has_moves and (operation := bits.unsigned()) != 3:
        if operation > 1:
            raise _NotProvenError
        step = bits.unsigned() + 1
        number = (number + (step if operation else -step)) % numbers
        moved.append(number)
    return moved


def _skip_weights(bits: Bits, references: int, *, has_chroma: bool) -> None:
    fields = (2, 4) if has_chroma else (2,)  # A weight and an offset, for each plane.
    for _ in fields:
        bits.unsigned()  # The weights' denominator.
    for _ in range(references):
        for count in fields:
            for _ in range(count * bits.take(1)):
                bits.signed()


def _read_removals(bits: Bits, number: int, numbers: int) -> list[int]:
    removed = []
    while operation := bits.unsigned():
        if operation != 1:
            raise _NotProvenError
        removed.append((number - bits.unsigned() - 1) % numbers)
    return removed

"""Surveying an MP4 from a few of its packets. Reading more would cost a seek for each."""

from functools import lru_cache

import numpy as np

from gpuload.index.bitstream import Entry
from gpuload.index.keyframes import in_long_gops
from gpuload.index.survey import HEAD_BYTES, Survey
from gpuload.index.trials import decode_alone
from gpuload.index.types import Integers, NumberedPacket, PacketTable, StreamInfo
from gpuload.index.units import NAL_CODECS, length_size
from gpuload.sources.files import SourceFile

_WHOLE_KEYFRAMES = 4
_FEW_KEYFRAMES = 32
"""With up to this many keyframes, the start of each is read."""
_PLACES_FOR_B_PICTURES = 16
_KEPT_READS = 64
_GROUP_PACKETS = 24
_MARKER_BYTES = 64
_SMALLEST_PACKETS = 8


def sample_packets(file: SourceFile, stream: StreamInfo, table: PacketTable) -> Survey:
    """Read a few packets, and more of any kind that shows the table to be too simple."""
    sampler = _Sampler(file, stream, table)
    keyframes = np.flatnonzero(table.keyframe)
    whole = _spread(keyframes, _WHOLE_KEYFRAMES)
    small = np.flatnonzero(table.sizes <= _MARKER_BYTES)
    smallest = small[np.argsort(table.sizes[small], kind="stable")[:_SMALLEST_PACKETS]]
    heads = {0, *smallest.tolist(), *small[-1:].tolist()}
    if stream.codec in NAL_CODECS and len(keyframes) <= _FEW_KEYFRAMES:
        heads.update(keyframes.tolist())
    largest = _largest_in_long_gops(table, keyframes)
    heads.update(_spread(largest, _WHOLE_KEYFRAMES))
    survey = sampler.survey(whole, heads)

    more = set()
    if not heads.issuperset(keyframes.tolist()) and sampler.may_change_headers(survey, whole):
        more.update(keyframes.tolist())
    if any(0 < number < len(table.sizes) - 1 for number in survey.unshown):
        more.update(small.tolist())
    if not table.keyframe[list(survey.entries)].all():
        more.update(largest.tolist())
    if more:
        survey = sampler.survey(whole, heads | more)
    # Timestamps that only rise are wrong if there are B pictures.
    if survey.may_reorder and (np.diff(table.pts) > 0).all():
        survey = sampler.survey(whole, heads | more | _places_for_b_pictures(table))
    return survey


class _Sampler:
    def __init__(self, file: SourceFile, stream: StreamInfo, table: PacketTable) -> None:
        self._stream, self._table = stream, table
        self._read_at = lru_cache(_KEPT_READS)(file.read_at)  # A second survey reads them again.

    def survey(self, whole: list[int], heads: set[int]) -> Survey:
        survey = Survey(self._stream)
        for number in sorted({*whole, *heads}):
            head = None if number in whole else self._head(number)
            data = head if head and survey.reaches_picture(head) else memoryview(self._read(number))
            survey.add(number, data, is_flagged=bool(self._table.keyframe[number]))
        return survey

    def may_change_headers(self, survey: Survey, keyframes: list[int]) -> bool:
        """Whether a keyframe that was not read may have headers that later ones rely on."""
        if self._stream.codec not in NAL_CODECS:
            return False
        if survey.headers.come_in_some_keyframes_only:
            return True
        # A keyframe that relies on other headers than the container's mostly fails without them.
        last = keyframes[-1]
        packet = NumberedPacket(last, self._read(last), is_keyframe=True)
        return survey.entries[last] >= Entry.OPEN and not decode_alone(self._stream, packet)

    def _read(self, number: int) -> bytes:
        return self._read_at(self._table.positions[number], self._table.sizes[number])

    def _head(self, number: int) -> memoryview | None:
        """Return the start of a packet, with zeros for the rest, if its codec allows that."""
        size = int(self._table.sizes[number])
        if self._stream.codec not in NAL_CODECS or size <= HEAD_BYTES:
            return None
        head = self._read_at(self._table.positions[number], HEAD_BYTES)
        return memoryview(head.ljust(size, b"\0") if length_size(self._stream) else head)


def _places_for_b_pictures(table: PacketTable) -> set[int]:
    """Of two packets in a row, one is mostly a B picture if the stream has them."""
    firsts = _spread(np.flatnonzero(~table.keyframe[:-1]), _PLACES_FOR_B_PICTURES)
    return {number for first in firsts for number in (first, first + 1)}


def _largest_in_long_gops(table: PacketTable, keyframes: Integers) -> Integers:
    """If the table has left out some keyframes, they are among the largest packets."""
    sizes = np.where(table.keyframe, 0, table.sizes)
    groups = sizes[: len(sizes) // _GROUP_PACKETS * _GROUP_PACKETS].reshape(-1, _GROUP_PACKETS)
    largest = groups.argmax(axis=1) + _GROUP_PACKETS * np.arange(len(groups))
    largest = largest[in_long_gops(largest, keyframes, len(sizes))]
    by_size: Integers = largest[np.argsort(sizes[largest], kind="stable")]
    return by_size


def _spread(numbers: Integers, count: int) -> list[int]:
    places = np.linspace(0, len(numbers) - 1, min(count, len(numbers)), dtype=int)
    spread: list[int] = numbers[places].tolist()
    return spread

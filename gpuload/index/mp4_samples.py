"""Surveying an MP4 from a few of its packets. Reading more would cost a seek for each."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import SupportsInt

import numpy as np

from gpuload.index.bitstream import Entry
from gpuload.index.keyframes import in_long_gops
from gpuload.index.survey import HEAD_BYTES, Survey
from gpuload.index.trials import decode_alone
from gpuload.index.types import Integers, NumberedPacket, PacketTable, StreamInfo
from gpuload.index.units import NAL_CODECS, length_size
from gpuload.sources.files import SourceFile
from gpuload.sources.ranged_files import RangedFile

_WHOLE_KEYFRAMES = 4
_FEW_KEYFRAMES = 32
"""With up to this many keyframes, the start of each is read."""
_PLACES_FOR_B_PICTURES = 16
_KEPT_READS = 64
_GROUP_PACKETS = 24
_MARKER_BYTES = 64
_SMALLEST_PACKETS = 8
_FETCHED_TOGETHER = 128
_FETCHED_HEAD_BYTES = 1 << 10


def sample_packets(file: SourceFile, stream: StreamInfo, table: PacketTable) -> Survey:
    """Look at a few packets, and at more of any kind that shows the table to be too simple."""
    sample = _Sample(file, stream, table)
    keyframes = np.flatnonzero(table.keyframe)
    small = np.flatnonzero(table.sizes <= _MARKER_BYTES)
    smallest_first = small[np.argsort(table.sizes[small], kind="stable")]
    large = _largest_in_long_gops(table, keyframes)
    has_nal_units = stream.codec in NAL_CODECS

    sample.add([0, *smallest_first[:_SMALLEST_PACKETS], *small[-1:]])
    sample.add(_spread(large, _WHOLE_KEYFRAMES))
    if has_nal_units and len(keyframes) <= _FEW_KEYFRAMES:
        sample.add(keyframes)
    elif has_nal_units:
        sample.add(_spread(_with_leading_pictures(table, keyframes), 1))
        if sample.may_miss_headers():
            sample.add(keyframes)
    if any(0 < number < len(table.sizes) - 1 for number in sample.survey().unshown):
        sample.add(small)
    if not table.keyframe[list(sample.survey().entries)].all():
        sample.add(large)
    # Timestamps that only rise are wrong if there are B pictures.
    if sample.survey().may_reorder and (np.diff(table.pts) > 0).all():
        sample.add(_places_for_b_pictures(table))
    return sample.survey()


class _Sample:
    """It always has a few whole keyframes. Of the packets that are added, it reads the start."""

    def __init__(self, file: SourceFile, stream: StreamInfo, table: PacketTable) -> None:
        self._file, self._stream, self._table = file, stream, table
        self._read_at = lru_cache(_KEPT_READS)(file.read_at)  # A second survey reads them again.
        self._whole = _spread(np.flatnonzero(table.keyframe), _WHOLE_KEYFRAMES)
        self._numbers = set(self._whole)
        self._survey: Survey | None = None

    def add(self, numbers: Iterable[SupportsInt]) -> None:
        if new := set(map(int, numbers)) - self._numbers:
            self._numbers |= new
            self._survey = None  # It takes packets in order, so it must start again.

    def survey(self) -> Survey:
        if self._survey is None:
            self._survey = survey = Survey(self._stream)
            for number in self._announced(sorted(self._numbers)):
                head = None if number in self._whole else self._head(number)
                data = head if head and survey.reaches_picture(head) else self._read(number)
                survey.add(number, memoryview(data), is_flagged=bool(self._table.keyframe[number]))
        return self._survey

    def may_miss_headers(self) -> bool:
        """Whether a keyframe that was not read may have headers that later ones rely on."""
        if self.survey().headers.come_in_some_keyframes_only:
            return True
        # A keyframe that relies on other headers than the container's mostly fails without them.
        last = self._whole[-1]
        packet = NumberedPacket(last, self._read(last), is_keyframe=True)
        return self.survey().entries[last] >= Entry.OPEN and not decode_alone(self._stream, packet)

    def _announced(self, numbers: list[int]) -> Iterator[int]:
        """Yield the numbers, and let a remote file fetch many of their packets side by side."""
        for first in range(0, len(numbers), _FETCHED_TOGETHER):
            some = numbers[first : first + _FETCHED_TOGETHER]
            if isinstance(self._file, RangedFile):
                self._file.expect(map(self._bytes_of, some))
            yield from some

    def _bytes_of(self, number: int) -> range:
        start, size = int(self._table.positions[number]), int(self._table.sizes[number])
        is_whole = number in self._whole or self._stream.codec not in NAL_CODECS
        return range(start, start + (size if is_whole else min(size, _FETCHED_HEAD_BYTES)))

    def _read(self, number: int) -> bytes:
        return self._read_at(self._table.positions[number], self._table.sizes[number])

    def _head(self, number: int) -> memoryview | None:
        """Return the start of a packet, with zeros for the rest, if its codec allows that."""
        size = int(self._table.sizes[number])
        if self._stream.codec not in NAL_CODECS or size <= HEAD_BYTES:
            return None
        head = self._read_at(self._table.positions[number], HEAD_BYTES)
        return memoryview(head.ljust(size, b"\0") if length_size(self._stream) else head)


def _with_leading_pictures(table: PacketTable, keyframes: Integers) -> Integers:
    """Joining files puts headers in the keyframes of closed GOPs, but not in these."""
    followed = keyframes[keyframes < len(table.pts) - 1]
    found: Integers = followed[table.pts[followed + 1] < table.pts[followed]]
    return found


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
    if len(numbers) <= count:
        return list(map(int, numbers))
    places = np.linspace(0, len(numbers) - 1, count, dtype=int)
    spread: list[int] = numbers[places].tolist()
    return spread

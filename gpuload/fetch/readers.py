"""Reading packets by their number in the index."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, islice, pairwise
from typing import BinaryIO, Protocol

import av
import numpy as np

from gpuload._common.errors import BadVideoError
from gpuload.index import VideoIndex
from gpuload.index.container import CHANGED, demux, fingerprint, open_file, open_video
from gpuload.index.types import MISSING

SEEK_WORTH_BYTES = 2 << 20
"""A gap of unwanted data is read through up to this size: about one hard-disk seek."""


class PacketReader(Protocol):
    def read(self, first: int, stop: int) -> list[memoryview]:
        """Return packets ``[first, stop)``."""


@contextmanager
def open_reader(index: VideoIndex) -> Iterator[PacketReader]:
    with open_file(index.path) as file, ExitStack() as stack:
        if fingerprint(os.fstat(file.fileno())) != index.fingerprint:
            raise BadVideoError(CHANGED)
        yield _DirectReader(index, file) if index.direct else _DemuxingReader(index, stack)


class _DirectReader:
    """Reads byte ranges, and so never parses the header of a long file again."""

    def __init__(self, index: VideoIndex, file: BinaryIO) -> None:
        self._index = index
        self._file = file

    def read(self, first: int, stop: int) -> list[memoryview]:
        starts = self._index.positions[first:stop]
        ends = starts + self._index.sizes[first:stop]
        breaks = np.flatnonzero(starts[1:] - ends[:-1] > SEEK_WORTH_BYTES) + 1
        packets = []
        for a, b in pairwise([0, *breaks.tolist(), len(starts)]):
            base = int(starts[a])
            data = self._read_bytes(base, int(ends[a:b].max()) - base)
            spans = zip((starts[a:b] - base).tolist(), (ends[a:b] - base).tolist(), strict=True)
            packets += [data[start:end] for start, end in spans]
        return packets

    def _read_bytes(self, position: int, size: int) -> memoryview:
        self._file.seek(position)
        data = self._file.read(size)
        while len(data) < size:  # One read may return less than was asked.
            if not (more := self._file.read(size - len(data))):
                raise BadVideoError("the file shrank while it was read. Make a new loader.")
            data += more
        return memoryview(data)


class _DemuxingReader:
    """Reads through FFmpeg, and knows where a seek landed by the packet's position and size."""

    def __init__(self, index: VideoIndex, stack: ExitStack) -> None:
        self._index = index
        self._stack = stack
        self._next = 0
        self._reopen()

    def read(self, first: int, stop: int) -> list[memoryview]:
        if not 0 <= first - self._next <= self._gop_before(first):
            self._seek(first)
        wanted = islice(self._packets, first - self._next, stop - self._next)
        packets = [memoryview(bytes(packet)) for packet in wanted]
        self._next = stop
        if [len(packet) for packet in packets] != self._index.sizes[first:stop].tolist():
            raise BadVideoError("its packets do not match its index. Remux it as MP4.")
        return packets

    def _gop_before(self, first: int) -> int:
        """How many packets are as quick to read through as to seek over."""
        nth = int(np.searchsorted(self._index.keyframes, first))
        return first - int(self._index.keyframes[nth - 1]) if nth else first

    def _reopen(self) -> None:
        self._stack.close()
        self._container, self._stream = self._stack.enter_context(open_video(self._index.path))
        self._packets = demux(self._container, self._stream)
        self._next = 0

    def _seek(self, first: int) -> None:
        """Move to packet ``first`` or before. Some containers land late, so try further back."""
        nth, step = int(np.searchsorted(self._index.keyframes, first)), 1
        while nth > 0 and (timestamp := int(self._index.keyframe_timestamps[nth])) != MISSING:
            try:
                if (
                    self._container.format.name == "flv"
                ):  # By time, it would be read from its start.
                    position = int(self._index.positions[self._index.keyframes[nth]])
                    self._container.seek(position, unsupported_byte_offset=True)
                else:
                    self._container.seek(timestamp, stream=self._stream)
            except av.FFmpegError:
                break
            if self._find_place() and self._next <= first:
                return
            nth, step = nth - step, step * 2
        self._reopen()

    def _find_place(self) -> bool:
        packets = demux(self._container, self._stream)
        for packet in packets:
            if packet.pos is None or not packet.is_keyframe:
                continue
            keyframes = self._index.keyframes
            same = self._index.positions[keyframes] == packet.pos
            (found,) = np.nonzero(same & (self._index.sizes[keyframes] == packet.size))
            if len(found) == 1:
                self._packets = chain([packet], packets)
                self._next = int(keyframes[found[0]])
                return True
        return False

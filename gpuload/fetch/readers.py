"""Reading packets by their number in the index."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, islice, pairwise, zip_longest
from typing import Protocol

import av
import numpy as np

from gpuload._common.errors import BadVideoError, ChangedFileError
from gpuload.fetch.blocks import Block
from gpuload.fetch.requests import SEEK_WORTH_BYTES
from gpuload.index.container import demux, open_video
from gpuload.index.types import MISSING, VideoIndex
from gpuload.sources.files import SourceFile, open_source

_SOUGHT_BY_POSITION = ("flv", "mpegts", "mpeg", "h264", "hevc", "m4v", "mpegvideo")
"""A seek by time would read these from their start, or be misled if their clock starts again."""
_NEAR_KEYFRAMES = 64


class PacketReader(Protocol):
    def read(self, first: int, stop: int) -> list[Block]:
        """Return packets ``[first, stop)``, in one block for each place that they lie in."""


@contextmanager
def open_reader(index: VideoIndex) -> Iterator[PacketReader]:
    with open_source(index.path, index.fingerprint) as file, ExitStack() as stack:
        yield _DirectReader(index, file) if index.direct else _DemuxingReader(index, stack)


class _DirectReader:
    """Reads byte ranges, and so never parses the header of a long file again."""

    def __init__(self, index: VideoIndex, file: SourceFile) -> None:
        self._index = index
        self._file = file

    def read(self, first: int, stop: int) -> list[Block]:
        starts = self._index.positions[first:stop]
        ends = starts + self._index.sizes[first:stop]
        breaks = (starts[1:] - ends[:-1] > SEEK_WORTH_BYTES).nonzero()[0] + 1
        blocks = []
        for a, b in pairwise([0, *breaks.tolist(), len(starts)]):
            base, end = int(starts[a]), int(ends[a:b].max())
            block = Block.empty(starts[a:b] - base, ends[a:b] - base)
            if self._file.read_into(base, block.data.data[: end - base]) < end - base:
                raise ChangedFileError("the file shrank while it was read. Make a new loader.")
            blocks.append(block)
        return blocks


class _DemuxingReader:
    """Reads through FFmpeg, and knows where a seek landed by the packet's position and size."""

    def __init__(self, index: VideoIndex, stack: ExitStack) -> None:
        self._index = index
        self._stack = stack
        self._next = 0
        self._reopen()

    def read(self, first: int, stop: int) -> list[Block]:
        if not 0 <= first - self._next <= self._gop_before(first):
            self._seek(first)
        wanted = islice(self._packets, first - self._next, stop - self._next)
        self._next = stop
        sizes = self._index.sizes[first:stop]
        block = Block.empty(sizes.cumsum() - sizes, sizes.cumsum())
        for place, packet in zip_longest(block.packets(), wanted):
            if packet is None or packet.size != len(place):
                raise BadVideoError("its packets do not match its index. Remux it as MP4.")
            place[:] = memoryview(packet)
        return [block]

    def _gop_before(self, first: int) -> int:
        """Return how many packets are as quick to read through as to seek over."""
        nth = int(np.searchsorted(self._index.keyframes, first))
        return first - int(self._index.keyframes[nth - 1]) if nth else first

    def _reopen(self) -> None:
        self._stack.close()
        video = open_video(self._index.path, self._index.fingerprint)
        self._container, self._stream = self._stack.enter_context(video)
        self._packets = demux(self._container, self._stream)
        self._next = 0

    def _seek(self, first: int) -> None:
        """Move to packet ``first`` or before. Some containers land late, so try further back."""
        nth, step = int(self._index.keyframes.searchsorted(first, side="right")) - 1, 1
        while nth > 0:
            position = int(self._index.positions[self._index.keyframes[nth]])
            timestamp = int(self._index.keyframe_timestamps[nth])
            try:
                if self._container.format.name in _SOUGHT_BY_POSITION and position >= 0:
                    self._container.seek(position, unsupported_byte_offset=True)
                elif timestamp != MISSING:
                    self._container.seek(timestamp, stream=self._stream)
                else:
                    break
            except av.FFmpegError:
                break
            if self._find_place(nth) and self._next <= first:
                return
            nth, step = nth - step, step * 2
        self._reopen()

    def _find_place(self, nth: int) -> bool:
        """The keyframes near the ``nth`` mostly do, so that a long index need not all be read."""
        packets, index = demux(self._container, self._stream), self._index
        keyframes = index.keyframes[max(nth - _NEAR_KEYFRAMES, 0) : nth + _NEAR_KEYFRAMES]
        positions, sizes = index.positions[keyframes], index.sizes[keyframes]
        for packet in packets:
            if packet.pos is None:
                continue
            is_near = 0 <= positions.min() < packet.pos <= positions.max()
            if not is_near and len(keyframes) < len(index.keyframes):
                keyframes = index.keyframes[:]
                positions, sizes = index.positions[keyframes], index.sizes[keyframes]
            (found,) = np.nonzero((positions == packet.pos) & (sizes == packet.size))
            if len(found) == 1:
                self._packets = chain([packet], packets)
                self._next = int(keyframes[found[0]])
                return True
        return False

"""Serving the many small reads of FFmpeg, Pillow and the indexing from few requests."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from gpuload.sources.ranged_files import RangedFile
from gpuload.sources.versions import Version

_LEAST_BYTES = 64 << 10
_MOST_BYTES = 8 << 20
_STEP_BYTES = 1 << 20
_KEPT_READS = 3
"""It keeps as much as so many of its largest reads."""
_KEPT_BLOCKS = 512
_GAP_BYTES = 16 << 10
"""Two expected ranges this near to each other are one request."""


class _Block(NamedTuple):
    start: int
    end: int
    data: memoryview
    run: int
    """How many bytes had been read in sequence by its end, or 0 if it was expected."""


class BufferedFile(RangedFile):
    """It reads further ahead the longer it is read in sequence, and keeps what it has read last.

    Closing this closes ``file``.
    """

    def __init__(
        self, file: RangedFile, blocks: deque[_Block] | None = None, most_bytes: int = _MOST_BYTES
    ) -> None:
        super().__init__(file.path)
        self._most_bytes, self._kept_bytes = most_bytes, _KEPT_READS * most_bytes
        self._file, self._owns_file = file, blocks is None
        self._blocks: deque[_Block] = deque() if blocks is None else blocks

    def version(self) -> Version:
        return self._file.version()

    def borrowed(self) -> "BufferedFile":
        return BufferedFile(self._file, self._blocks, self._most_bytes)

    def close(self) -> None:
        if self._owns_file:
            self._file.close()
            self._blocks.clear()
        super().close()

    def read_ranges(self, pieces: list[tuple[int, memoryview]]) -> None:
        self._file.read_ranges(pieces)

    def expect(self, ranges: Iterable[range]) -> None:
        merged: list[range] = []
        for wanted in sorted(ranges, key=lambda own: own.start):
            start, stop = wanted.start, min(wanted.stop, self.size())
            while block := self._block_at(start):
                start = block.end
            if start < stop and merged and start - merged[-1].stop <= _GAP_BYTES:
                merged[-1] = range(merged[-1].start, max(stop, merged[-1].stop))
            elif start < stop:
                merged.append(range(start, stop))
        blocks, room = [], self._kept_bytes
        for own in merged[:_KEPT_BLOCKS]:
            if count := min(len(own), room):
                blocks.append(_Block(own.start, own.start + count, memoryview(bytearray(count)), 0))
                room -= count
        self.read_ranges([(block.start, block.data) for block in blocks])
        self._keep(blocks)

    def _read_range(self, position: int, target: memoryview) -> int:
        target = target[: max(self.size() - position, 0) if position >= 0 else 0]
        filled = 0
        while rest := target[filled:]:
            at = position + filled
            if not (block := self._block_at(at)):
                if len(rest) >= self._most_bytes:
                    return filled + self._file.read_into(at, rest)
                block = self._read_ahead(at, len(rest))
            known = block.data[at - block.start :][: len(rest)]
            rest[: len(known)] = known
            filled += len(known)
        return filled

    def _block_at(self, position: int) -> _Block | None:
        return next(
            (own for own in reversed(self._blocks) if own.start <= position < own.end), None
        )

    def _read_ahead(self, position: int, count: int) -> _Block:
        """A step over a small gap, as from one fragment's header to the next, is still a run."""
        before = [b for b in self._blocks if b.run and 0 <= position - b.end < _STEP_BYTES]
        start, run = max(((own.end, own.run) for own in before), default=(position, 0))
        limit = min([self.size(), *(own.start for own in self._blocks if own.start > position)])
        ahead = min(max(2 * run, _LEAST_BYTES), self._most_bytes, limit - position)
        data = memoryview(bytearray(position - start + max(count, ahead)))
        self._file.read_into(start, data)
        block = _Block(start, start + len(data), data, run + len(data))
        self._keep([block])
        return block

    def _keep(self, new: list[_Block]) -> None:
        blocks = self._blocks
        blocks += new
        size = sum(len(block.data) for block in blocks)
        while len(blocks) > len(new) and (size > self._kept_bytes or len(blocks) > _KEPT_BLOCKS):
            size -= len(blocks.popleft().data)

"""Reading many small parts of a file, in rising order, with few reads."""

from typing import NamedTuple

from gpuload.sources.local_files import LocalFile
from gpuload.sources.locations import Location, Url
from gpuload.sources.ranged_files import RangedFile


class _Costs(NamedTuple):
    least_bytes: int
    most_bytes: int
    seek_worth_bytes: int
    """A gap of this size takes as long to read through as to step over."""


_LOCAL = _Costs(4 << 10, 1 << 20, 128 << 10)
_REMOTE = _Costs(64 << 10, 16 << 20, 2 << 20)
_GROWTH = 4


class Window:
    """It reads ever further ahead while the parts lie close together, and little after a gap."""

    def __init__(self, file: LocalFile | RangedFile, place: Location) -> None:
        self.file = file
        self.size = file.size()
        self._costs = _REMOTE if isinstance(place, Url) else _LOCAL
        self._data = b""
        self._start = self._last_end = 0

    def read(self, position: int, count: int) -> bytes:
        """Read ``count`` bytes, or fewer if the file ends before that."""
        offset, end = position - self._start, min(position + count, self.size)
        if position >= end:
            return b""
        if offset < 0 or end > self._start + len(self._data):
            least, most, seek_worth = self._costs
            is_near = 0 <= position - self._last_end < seek_worth
            ahead = min(len(self._data) * _GROWTH, most) if is_near else 0
            wanted = min(max(count, least, ahead), self.size - position)
            self._data, self._start, offset = self.file.read_at(position, wanted), position, 0
        self._last_end = end
        return self._data[offset : offset + count]

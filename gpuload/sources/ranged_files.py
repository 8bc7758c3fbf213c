"""A file made of byte ranges, for what the system cannot open: an object or an archive's member."""

import io
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any

from gpuload.sources.locations import Location
from gpuload.sources.versions import Version


class RangedFile(io.RawIOBase):
    """It behaves as a ``LocalFile`` does. A subclass gives its version and its byte ranges."""

    def __init__(self, path: Location) -> None:
        self.path = path
        self.name = path.name
        """FFmpeg takes its suffix as a hint at the format."""
        self._position = 0
        self._failure: Exception | None = None

    @abstractmethod
    def version(self) -> Version: ...

    @abstractmethod
    def _read_range(self, position: int, target: memoryview) -> int:
        """Fill all of ``target`` that lies within the file, and return how many bytes that is."""

    def size(self) -> int:
        return self.version().size

    def read_into(self, position: int, target: memoryview) -> int:
        """Fill ``target``, and return how many bytes that took. It is fewer if the file ends."""
        if self._failure:
            raise self._failure
        try:
            count = self._read_range(position, target) if len(target) else 0
        except Exception as error:
            self._failure = error
            raise
        self._position = position + count
        return count

    def read_at(self, position: int, count: int) -> bytes:
        """Read ``count`` bytes, or fewer if the file ends before that."""
        target = memoryview(bytearray(max(min(count, self.size() - position), 0)))
        return bytes(target[: self.read_into(position, target)])

    def read_ranges(self, pieces: list[tuple[int, memoryview]]) -> None:
        """Fill each target from its position. A remote file asks for them all at once."""
        for position, target in pieces:
            self.read_into(position, target)

    def expect(self, ranges: Iterable[range]) -> None:
        """Say which bytes will be read next, so that a file with a buffer can fetch them now."""

    def borrowed(self) -> "RangedFile":
        """Return the same open file for a reader that will close it. This one then stays open."""
        return _Borrowed(self)

    def read(self, size: int | None = -1, /) -> bytes:
        if self._failure:  # FFmpeg reads on, and PyAV would print each further error.
            return b""
        return self.read_at(self._position, self.size() if size is None or size < 0 else size)

    def readinto(self, target: Any, /) -> int:
        return self.read_into(self._position, memoryview(target).cast("B"))

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        start = {io.SEEK_SET: 0, io.SEEK_CUR: self._position}.get(whence)
        self._position = (self.size() if start is None else start) + offset
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        """Raise a failed read again, in place of whatever FFmpeg or Pillow made of it."""
        self.close()
        failure, self._failure = self._failure, None
        if failure and failure is not error and (error is None or isinstance(error, Exception)):
            raise failure


class _Borrowed(RangedFile):
    def __init__(self, owner: RangedFile) -> None:
        super().__init__(owner.path)
        self._owner = owner

    def version(self) -> Version:
        return self._owner.version()

    def _read_range(self, position: int, target: memoryview) -> int:
        return self._owner.read_into(position, target)

"""The version and the bytes of one file that the system can open."""

import errno
import io
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from gpuload._common.errors import BadVideoError, ChangedFileError, StorageError
from gpuload._common.watch import Step
from gpuload.sources.retries import retried
from gpuload.sources.versions import CHANGED, Fingerprint, Version

T = TypeVar("T")

_MOST_BYTES = 4 << 20
"""A larger read is made in pieces, so that slow storage can be told from stalled storage."""


def local_version(path: Path | str) -> Version:
    return _version(retried(path, os.stat, path))


class LocalFile(io.FileIO):
    """A file that is open for reading. It has no buffer, so it reads only what it is asked for.

    Use it in a ``with`` block. FFmpeg and Pillow can take a failed read for the end of the file,
    so the block ends by raising that failure again, in place of whatever they made of it.
    """

    def __init__(self, path: Path, fingerprint: Fingerprint, handle: int | None = None) -> None:
        """If the file must be opened again, it must still have that ``fingerprint``."""
        self._path, self._fingerprint = path, fingerprint
        self._failure: Exception | None = None
        if handle is None:
            retried(path, super().__init__, os.fspath(path))
        else:
            super().__init__(handle, closefd=False)

    def version(self) -> Version:
        return _version(self._retried(os.fstat, self.fileno()))

    def size(self) -> int:
        return self.version().size

    def read_at(self, position: int, count: int) -> bytes:
        """Read ``count`` bytes, or fewer if the file ends before that."""
        super().seek(position)
        pieces = []
        while count > 0 and (piece := self.read(min(count, _MOST_BYTES))):
            pieces.append(piece)  # One read may return less than it was asked for.
            count -= len(piece)
        self._raise_any_failure()
        return b"".join(pieces)

    def read_into(self, position: int, target: memoryview) -> int:
        """Fill ``target``, and return how many bytes that took. It is fewer if the file ends."""
        super().seek(position)
        filled = 0
        while filled < len(target) and (count := self.readinto(target[filled:])):
            filled += count
        return filled

    def borrowed(self) -> "LocalFile":
        """Return the same open file for a reader that will close it. This one then stays open."""
        return LocalFile(self._path, self._fingerprint, self.fileno())

    def read(self, size: int | None = -1, /) -> bytes:
        if self._failure:  # FFmpeg reads on, and PyAV would print each further error.
            return b""
        if size is None or size < 0:
            return self.readall()
        if size > _MOST_BYTES:
            return self.read_at(self.tell(), size)
        return self._retried(super().read, size)

    def readall(self) -> bytes:
        return self.read_at(self.tell(), self.size() - self.tell())

    def readinto(self, target: Any, /) -> int:
        return self._retried(super().readinto, memoryview(target).cast("B")[:_MOST_BYTES])

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        if whence == os.SEEK_END:  # Only this kind would ask the storage.
            size = self._fingerprint[0] if self._failure else self.size()
            offset, whence = size + offset, os.SEEK_SET
        return super().seek(offset, whence)

    def close(self) -> None:
        with Step("closing", self._path), suppress(OSError):  # Nothing was written to be lost.
            super().close()

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.close()
        try:
            if error is None or (isinstance(error, Exception) and error is not self._failure):
                self._raise_any_failure()
        finally:
            self._failure = None  # Its traceback holds this file, which would make a cycle.

    def _raise_any_failure(self) -> None:
        if self._failure:
            raise self._failure

    def _retried(self, call: Callable[[Any], T | None], argument: Any) -> T:
        self._raise_any_failure()
        try:
            return retried(self._path, lambda: _blocking(call(argument)), recover=self._open_again)
        except Exception as error:
            self._failure = error
            raise

    def _open_again(self) -> None:
        """A handle stays stale, or cut off from its server, so a new one takes its number."""
        with io.FileIO(self._path) as fresh:
            if _version(os.fstat(fresh.fileno())).fingerprint != self._fingerprint:
                reason = "the file was replaced while it was read. Make a new loader."
                raise StorageError(errno.ESTALE, reason, os.fspath(self._path))
            fresh.seek(self.tell())
            os.dup2(fresh.fileno(), self.fileno(), inheritable=False)


def open_local(path: Path, fingerprint: Fingerprint | None = None) -> LocalFile:
    status = retried(path, os.stat, path)
    if stat.S_ISDIR(status.st_mode):
        raise BadVideoError(
            "is a directory. Use ClipSet.from_folder(), or a frame_rate for pictures."
        )
    if not stat.S_ISREG(status.st_mode):  # Opening a pipe would hang.
        raise BadVideoError("is not a regular file. Save the video to disk first.")
    if not status.st_size:
        raise BadVideoError("the file is empty. Replace or remove it.")
    file = LocalFile(path, _version(status).fingerprint)
    try:  # It is asked after opening, as only then does NFS check what it has cached.
        if fingerprint and file.version().fingerprint != fingerprint:
            raise ChangedFileError(CHANGED)
    except BaseException:
        with file:
            raise
    return file


def drop_from_cache(path: Path) -> bool:
    """Ask the system to read a file from the disk next time. Return whether it could be asked."""
    with suppress(AttributeError, BadVideoError, OSError), open_local(path) as source:
        os.posix_fadvise(source.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return True
    return False


def _blocking(result: T | None) -> T:
    """``FileIO`` gives ``None`` for EAGAIN, which would pass for the end of the file."""
    if result is None:
        raise OSError(errno.EAGAIN, os.strerror(errno.EAGAIN))
    return result


def _version(status: os.stat_result) -> Version:
    return Version(status.st_size, status.st_mtime_ns, status.st_ctime_ns)

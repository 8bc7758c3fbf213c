"""The version and the bytes of one file."""

import io
import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gpuload._common.errors import BadVideoError

CHANGED = "the file changed after it was indexed. Make a new loader."


class Version(NamedTuple):
    """What the storage says about a file without reading it."""

    size: int
    modified_ns: int
    changed_ns: int
    """No tool can set this time back, but a move or a new owner changes it too."""

    @property
    def fingerprint(self) -> tuple[int, int]:
        """The part that must stay the same while a loader uses the file."""
        return self.size, self.modified_ns


def version_of(path: Path) -> Version:
    return _version(path.stat())


class SourceFile(io.FileIO):
    """A file that is open for reading. It has no buffer, so it reads only what it is asked for."""

    def version(self) -> Version:
        return _version(os.fstat(self.fileno()))

    def size(self) -> int:
        return self.version().size

    def read_at(self, position: int, count: int) -> bytes:
        """Read ``count`` bytes, or fewer if the file ends before that."""
        self.seek(position)
        data = self.read(count)
        while len(data) < count and (more := self.read(count - len(data))):
            data += more  # One read may return less than it was asked for.
        return data

    def read_into(self, position: int, target: memoryview) -> int:
        """Fill ``target``, and return how many bytes that took. It is fewer if the file ends."""
        self.seek(position)
        filled = 0
        while filled < len(target) and (count := self.readinto(target[filled:])):
            filled += count
        return filled

    def borrowed(self) -> "SourceFile":
        """Return the same open file for a reader that will close it. This one then stays open."""
        return SourceFile(self.fileno(), closefd=False)


def open_source(path: Path) -> SourceFile:
    """Open a video or a picture, or raise if the path cannot be one."""
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        raise BadVideoError("is a directory. Read a folder with ClipSet.from_folder().")
    if not stat.S_ISREG(status.st_mode):  # Opening a pipe would hang.
        raise BadVideoError("is not a regular file. Save the video to disk first.")
    if not status.st_size:
        raise BadVideoError("the file is empty. Replace or remove it.")
    return SourceFile(os.fspath(path))


def drop_from_cache(path: Path) -> bool:
    """Ask the system to read a file from the disk next time. Return whether it could be asked."""
    with suppress(AttributeError, OSError), open_source(path) as source:
        os.posix_fadvise(source.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return True
    return False


def _version(status: os.stat_result) -> Version:
    return Version(status.st_size, status.st_mtime_ns, status.st_ctime_ns)

"""Going through any file in large reads, however small those of its reader are."""

from gpuload._common.errors import ChangedFileError
from gpuload.sources.files import SourceFile
from gpuload.sources.locations import Location
from gpuload.sources.ranged_files import RangedFile
from gpuload.sources.remote.buffered import BufferedFile
from gpuload.sources.versions import Version

_BLOCK_BYTES = 1 << 20
"""It is enough for a disk. A request should be larger, and a remote file has a buffer for that."""


def in_blocks(file: SourceFile, path: Location) -> BufferedFile:
    """Closing the result leaves ``file`` open."""
    if isinstance(file, BufferedFile):
        return file.borrowed()
    return BufferedFile(_Lent(file, path), most_bytes=_BLOCK_BYTES)


class _Lent(RangedFile):
    def __init__(self, file: SourceFile, path: Location) -> None:
        super().__init__(path)
        self._file, self._version = file, file.version()

    def version(self) -> Version:
        return self._version

    def _read_range(self, position: int, target: memoryview) -> int:
        if self._file.read_into(position, target) < len(target):
            raise ChangedFileError("the file shrank while it was read. Make a new loader.")
        return len(target)

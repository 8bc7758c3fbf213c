"""The bytes of one member, read from where they lie in its archive."""

import zlib

from gpuload._common.errors import BadVideoError, ChangedFileError
from gpuload._common.wording import in_bytes
from gpuload.sources.archives.inflating import DAMAGED, Inflater
from gpuload.sources.archives.types import Kind, Member
from gpuload.sources.archives.zips import data_start
from gpuload.sources.local_files import LocalFile
from gpuload.sources.locations import Location
from gpuload.sources.ranged_files import RangedFile
from gpuload.sources.versions import Version

MOST_INFLATION = 100
ALWAYS_INFLATED_BYTES = 64 << 20
"""A larger member may be only so many times its size in the zip. Video is hardly over 1."""

_STORE_IT = "Make the zip again with `zip -0`."
_REFUSALS: dict[int, str] = {
    Kind.FOLDER: "is a directory. Use ClipSet.from_folder(), or a frame_rate for pictures.",
    Kind.SPECIAL: "is not a regular file. Put the video itself in the archive.",
    Kind.SPARSE: "is stored as a sparse file. Make the tar again without --sparse.",
    Kind.ENCRYPTED: "is encrypted in its zip. Make the zip again without a password.",
    Kind.OTHER_METHOD: f"is compressed by a method other than deflate. {_STORE_IT}",
    Kind.OVERLAPPING: "does not fit where its zip's directory says it is. Download the zip again.",
}


def require_readable(member: Member) -> None:
    if member.kind in _REFUSALS:
        raise BadVideoError(_REFUSALS[member.kind])
    if not member.size:
        raise BadVideoError("the file is empty. Replace or remove it.")
    most_bytes = max(ALWAYS_INFLATED_BYTES, MOST_INFLATION * member.packed_size)
    if member.kind == Kind.DEFLATED and member.size > most_bytes:
        raise BadVideoError(
            f"would inflate from {in_bytes(member.packed_size)} to {in_bytes(member.size)}. Above "
            f"{ALWAYS_INFLATED_BYTES >> 20} MiB, the limit is {MOST_INFLATION} times. "
            f"If it really is a video: {_STORE_IT}"
        )


class MemberFile(RangedFile):
    """It owns ``archive``, and closes it."""

    def __init__(
        self,
        path: Location,
        version: Version,
        member: Member,
        archive: LocalFile | RangedFile,
        *,
        was_checked: bool,
    ) -> None:
        """A deflated member that was not checked before is held to its checksum first."""
        super().__init__(path)
        self._version, self._member, self._archive = version, member, archive
        self._inflater: Inflater | None = None
        if member.kind == Kind.DEFLATED:
            self._inflater = Inflater(path, version, member, self._read_stored, was_checked)

    def version(self) -> Version:
        return self._version

    def read_ranges(self, pieces: list[tuple[int, memoryview]]) -> None:
        if len(pieces) < 2 or self._inflater or isinstance(self._archive, LocalFile):
            return super().read_ranges(pieces)
        start, size = self._data_start(), self._member.size
        within = [(start + at, target[: max(size - at, 0)]) for at, target in pieces]
        return self._archive.read_ranges(within)

    def close(self) -> None:
        self._archive.close()
        self._inflater = None  # It holds this file, which would make a cycle.
        super().close()

    def _read_range(self, position: int, target: memoryview) -> int:
        member = self._member
        if position < 0 or not (target := target[: max(member.size - position, 0)]):
            return 0
        if member.kind == Kind.DEFLATED:
            assert self._inflater, "The file is closed."
            self._inflater.read_into(position, target)
            return len(target)
        self._read_stored(position, target)
        is_whole = member.kind == Kind.STORED and len(target) == member.size
        if is_whole and zlib.crc32(target) != member.checksum:
            raise BadVideoError(DAMAGED)
        return len(target)

    def _read_stored(self, position: int, target: memoryview) -> None:
        if self._archive.read_into(self._data_start() + position, target) < len(target):
            raise ChangedFileError("its archive shrank while it was read. Make a new loader.")

    def _data_start(self) -> int:
        if self._member.starts_with_header:
            start = data_start(self._archive, self._member.start)
            self._member = self._member._replace(start=start, starts_with_header=False)
        return self._member.start

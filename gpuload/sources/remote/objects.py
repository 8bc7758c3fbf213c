"""The version and the bytes of one remote object."""

import errno
from functools import partial

from gpuload._common.errors import BadVideoError, ChangedFileError, StorageError
from gpuload.sources.locations import Url, name_of
from gpuload.sources.ranged_files import RangedFile
from gpuload.sources.remote.clients import client_for
from gpuload.sources.remote.failures import asked
from gpuload.sources.remote.together import together
from gpuload.sources.versions import CHANGED, Fingerprint, Version

FIRST_BYTES = 64 << 10
"""So much takes little longer to fetch than the version alone."""

_IS_FOLDER = "is a directory. Use ClipSet.from_folder(), or a frame_rate for pictures."


def look(url: Url) -> Version | None:
    """Return a file's version, or ``None`` for a folder."""
    return asked(url, partial(client_for(url).look, url))


class RemoteFile(RangedFile):
    """Each read is one request, and each reply must come from the same version of the object."""

    def __init__(
        self, url: Url, fingerprint: Fingerprint | None = None, first_bytes: int = FIRST_BYTES
    ) -> None:
        """With a ``fingerprint`` this asks nothing. Otherwise it reads the object's start."""
        super().__init__(url)
        self._url, self._client = url, client_for(url)
        self._was_indexed = fingerprint is not None
        self._start = memoryview(b"")
        self._version = Version(*fingerprint, 0) if fingerprint else self._read_start(first_bytes)

    def version(self) -> Version:
        return self._version

    def read_ranges(self, pieces: list[tuple[int, memoryview]]) -> None:
        together(self._url, [partial(self.read_into, *piece) for piece in pieces])

    def _read_start(self, first_bytes: int) -> Version:
        start = memoryview(bytearray(first_bytes))
        try:
            count, version = asked(self._url, partial(self._client.read, self._url, 0, start))
        except StorageError as error:
            if error.errno == errno.EISDIR:
                raise BadVideoError(_IS_FOLDER) from None
            raise
        except FileNotFoundError:
            if not self._url.is_web and look(self._url) is None:
                raise BadVideoError(_IS_FOLDER) from None
            raise
        if not version.size:
            raise BadVideoError("the file is empty. Replace or remove it.")
        self._start = start[:count]
        return version

    def _read_range(self, position: int, target: memoryview) -> int:
        target = target[: max(self._version.size - position, 0)]
        known = self._start[position : position + len(target)]
        target[: len(known)] = known
        if len(known) == len(target):
            return len(target)
        request = partial(self._client.read, self._url, position + len(known), target[len(known) :])
        if asked(self._url, request).version.fingerprint == self._version.fingerprint:
            return len(target)
        if self._was_indexed:
            raise ChangedFileError(CHANGED)
        reason = "the file changed while it was read. Make a new loader."
        raise StorageError(errno.ESTALE, reason, name_of(self._url))

"""The version and the bytes of one file, wherever it is."""

from gpuload.sources.archives import finding
from gpuload.sources.in_memory import InMemory, MemoryFile, is_remote
from gpuload.sources.local_files import LocalFile, local_version, open_local
from gpuload.sources.locations import Location, Url
from gpuload.sources.ranged_files import RangedFile
from gpuload.sources.remote.buffered import BufferedFile
from gpuload.sources.remote.listings import remote_version
from gpuload.sources.remote.objects import RemoteFile
from gpuload.sources.versions import Fingerprint, Version

SourceFile = LocalFile | RangedFile


def version_of(path: Location | str) -> Version:
    """A text is a local path."""
    if isinstance(path, InMemory):
        return path.version()
    if member := finding.find(path, "version"):
        return member.version()
    return remote_version(path) if isinstance(path, Url) else local_version(path)


def open_source(path: Location, fingerprint: Fingerprint | None = None) -> SourceFile:
    """Open a video or a picture, or raise if the path cannot be one.

    A file that does not have the given ``fingerprint`` raises, at its first read at the latest.
    With one, each read from a URL is one request for just those bytes.
    """
    return _open(path, fingerprint) if fingerprint else open_buffered(path)


def open_buffered(path: Location, fingerprint: Fingerprint | None = None) -> SourceFile:
    """Open a file for many small reads. The system buffers a local one by itself."""
    file = _open(path, fingerprint)
    return BufferedFile(file) if isinstance(file, RangedFile) and is_remote(path) else file


def _open(path: Location, fingerprint: Fingerprint | None) -> SourceFile:
    if isinstance(path, InMemory):
        return MemoryFile(path)
    if member := finding.find(path, "bytes", fingerprint):
        return member.open(fingerprint)
    return RemoteFile(path, fingerprint) if isinstance(path, Url) else open_local(path, fingerprint)

"""The version and the bytes of one file, wherever it is."""

from pathlib import Path

from gpuload._common.errors import BadVideoError
from gpuload.sources.archives import finding
from gpuload.sources.local_files import LocalFile, local_version, open_local
from gpuload.sources.locations import Location
from gpuload.sources.ranged_files import RangedFile
from gpuload.sources.versions import Fingerprint, Version

SourceFile = LocalFile | RangedFile


def version_of(path: Location) -> Version:
    if member := finding.find(path, "version"):
        return member.version()
    return local_version(_local(path))


def open_source(path: Location, fingerprint: Fingerprint | None = None) -> SourceFile:
    """Open a video or a picture, or raise if the path cannot be one.

    A file that does not have the given ``fingerprint`` raises, at its first read at the latest.
    """
    if member := finding.find(path, "bytes", fingerprint):
        return member.open(fingerprint)
    return open_local(_local(path), fingerprint)


def _local(path: Location) -> Path:
    if not isinstance(path, Path):
        raise BadVideoError("is not a local file. Download it first.")
    return path

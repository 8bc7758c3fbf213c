"""Reading many small files of one folder, each whole, at the least cost for where they are."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from gpuload._common.errors import ChangedFileError, naming_picture
from gpuload.sources.archives import finding
from gpuload.sources.archives.inside import Inside
from gpuload.sources.archives.member_files import MemberFile
from gpuload.sources.archives.types import Kind, Member
from gpuload.sources.files import open_buffered
from gpuload.sources.local_files import local_version
from gpuload.sources.locations import Location, Url
from gpuload.sources.remote.buffered import BufferedFile
from gpuload.sources.remote.objects import FIRST_BYTES, RemoteFile
from gpuload.sources.remote.together import together
from gpuload.sources.retries import retried
from gpuload.sources.versions import Fingerprint

_CHANGED = "its pictures changed after it was indexed. Make a new loader."
_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
"""Opening a pipe would hang otherwise, and Windows would change the ends of lines."""
_MEMBERS_AT_ONCE = 256
_ZIP_HEADER_BYTES = 1 << 10


def read_whole_files(
    folder: Location,
    fingerprint: Fingerprint,
    names: Sequence[str],
    usual_bytes: int,
    is_harmless: Callable[[Fingerprint], bool],
) -> list[memoryview]:
    """Raise if the folder has lost its ``fingerprint``, where no listing is needed to tell that.

    Any stray file gives a local folder a new one, so ``is_harmless`` is asked about that first.
    """
    if inside := finding.find(folder, "entries", fingerprint):
        if not inside.has(fingerprint):
            raise ChangedFileError(_CHANGED)
        return list(_members(inside, folder, names))
    if isinstance(folder, Url):
        first_bytes = max(4 * usual_bytes, FIRST_BYTES)  # A larger one takes a second request.
        return together(folder, [partial(_object, folder, name, first_bytes) for name in names])
    files = list(_local_files(folder, names))
    now = local_version(folder).fingerprint
    if now != fingerprint and not is_harmless(now):  # They may have been numbered anew.
        raise ChangedFileError(_CHANGED)
    return files


def _local_files(folder: Path, names: Sequence[str]) -> Iterator[memoryview]:
    """A ``LocalFile`` would make twice the calls, each of which waits for the GIL again."""
    prefix = os.path.join(folder, "")
    for name in names:
        with naming_picture(name):
            data = retried(prefix + name, _local_file, prefix + name)
        yield memoryview(data)


def _local_file(path: str) -> bytes:
    handle = os.open(path, _FLAGS)
    try:
        size, data = os.fstat(handle).st_size, b""
        while len(data) < size and (piece := os.read(handle, size - len(data))):
            data += piece
        return data
    finally:
        os.close(handle)


def _object(folder: Url, name: str, first_bytes: int) -> memoryview:
    with naming_picture(name), RemoteFile(folder / name, first_bytes=first_bytes) as file:
        return memoryview(file.read())


def _members(inside: Inside, folder: Location, names: Sequence[str]) -> Iterator[memoryview]:
    """The archive is opened once. If it is remote, members that lie together are one request."""
    archive, members = inside.archive, []
    for name in names:
        with naming_picture(name):
            members.append(inside.child(name))
    with open_buffered(archive.place, archive.version.fingerprint) as source:
        for number, (name, member) in enumerate(zip(names, members, strict=True)):
            if isinstance(source, BufferedFile) and number % _MEMBERS_AT_ONCE == 0:
                source.expect(map(_extent, members[number : number + _MEMBERS_AT_ONCE]))
            described = folder / name, archive.version_of(member), member, source.borrowed()
            data = memoryview(bytearray(member.size))
            with naming_picture(name), MemberFile(*described, was_checked=True) as file:
                file.read_into(0, data)  # Reading all of a zip's member checks it.
            yield data


def _extent(member: Member) -> range:
    size = member.packed_size if member.kind == Kind.DEFLATED else member.size
    return range(member.start, member.start + size + _ZIP_HEADER_BYTES * member.starts_with_header)

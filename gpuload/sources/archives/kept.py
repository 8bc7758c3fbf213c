"""Keeping on disk what took a pass through an archive, and shipping it to other machines.

Format 1 is a CRC-32 of the rest, a line of JSON, and parts whose sizes that line gives. The format
is in the file's name, so releases that differ leave each other's files alone. A file is replaced
whole, so processes that race only write the same bytes.
"""

import hashlib
import json
import logging
import os
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise, product
from pathlib import Path
from typing import Any, Literal, get_args

from gpuload._common.atomic import write_atomically
from gpuload._common.directories import (
    index_directory,
    named_index_directory,
    users_index_directory,
)
from gpuload._common.errors import BadVideoError
from gpuload._common.watch import Step
from gpuload.sources import folders
from gpuload.sources.archives.formats import SUFFIX, is_archive_name
from gpuload.sources.locations import Location, Url, as_location
from gpuload.sources.remote.objects import RemoteFile
from gpuload.sources.versions import Version

FORMAT_VERSION = 1

What = Literal["listing", "texts"]
Kept = tuple[Any, list[bytes]]
"""Facts that JSON can hold, and parts."""

_FOLDER = "archives"
_CHECKSUM_BYTES = 4
_log = logging.getLogger("gpuload")


def load(archive: Location, what: What, version: Version) -> Kept | None:
    """Return what was saved or shipped for this version of the archive, if it is whole."""
    name, own = _name(archive, what), _own_directory()
    if found := parse(_read(own / name), version):
        return found
    shipped = as_location(named_index_directory() or own)
    if shipped == own or not isinstance(archive, Url):
        return None
    if found := parse(_read(shipped / name), version):
        save(archive, what, version, *found)
    return found


def save(
    archive: Location, what: What, version: Version, facts: Any, parts: Sequence[bytes]
) -> None:
    head = {"archive": version, "facts": facts, "sizes": [len(part) for part in parts]}
    body = b"".join([json.dumps(head).encode(), b"\n", *parts])
    place = _own_directory() / _name(archive, what)
    try:  # A file that a power cut spoils fails its checksum, and is made again.
        with Step("writing", place):
            write_atomically(place, _checksum(body) + body, sync=False)
    except OSError as error:
        _log.info("gpuload cannot keep a listing in %s: %s.", place.parent, error.strerror)


def ship(paths: Iterable[Location], directory: Path) -> int:
    """Copy what is kept of the remote archives that these lead into. Return how many there are.

    A local archive has other times of change on another machine, so its listing would not serve.
    """
    archives: set[Url] = set()
    for path in paths:
        while isinstance(path, Url) and SUFFIX.search(path.key):
            if is_archive_name(path):
                archives.add(path)
            path = path.parent
    copied, own = set(), _own_directory()
    for archive, what in product(archives, get_args(What)):
        if data := _read(own / (name := _name(archive, what))):
            write_atomically(directory / name, data, sync=False)
            copied.add(archive)
    return len(copied)


def parse(data: bytes, version: Version) -> Kept | None:
    checksum, body = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
    if not body or checksum != _checksum(body):
        return None
    line, _, parts = body.partition(b"\n")
    head = json.loads(line)
    if head["archive"] != list(version):
        return None
    bounds = pairwise(accumulate(head["sizes"], initial=0))
    return head["facts"], [parts[start:end] for start, end in bounds]


def _own_directory() -> Path:
    """A read-only one holds what was shipped."""
    usual = index_directory().expanduser()
    is_read_only = not os.access(usual, os.W_OK) and os.path.isdir(usual)
    return users_index_directory() if is_read_only else usual


def _name(archive: Location, what: What) -> str:
    digest = hashlib.sha256(folders.real_path(archive).encode(errors="surrogateescape"))
    return f"{_FOLDER}/{digest.hexdigest()[:32]}.{what}-{FORMAT_VERSION}"


def _read(place: Location) -> bytes:
    """Return nothing if it cannot be had, as it can be made again. No archive is looked into."""
    with suppress(OSError, BadVideoError):
        if isinstance(place, Url):
            with RemoteFile(place) as file:
                return file.read()
        with Step("reading", place):
            return place.expanduser().read_bytes()
    return b""


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES)

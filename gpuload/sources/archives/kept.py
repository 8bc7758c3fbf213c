"""Keeping on disk what took a pass through an archive.

Format 1 is a CRC-32 of the rest, a line of JSON, and parts whose sizes that line gives. The format
is in the file's name, so releases that differ leave each other's files alone. A file is replaced
whole, so processes that race only write the same bytes.
"""

import hashlib
import json
import logging
import zlib
from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from gpuload._common.atomic import write_atomically
from gpuload._common.directories import index_directory
from gpuload._common.watch import Step
from gpuload.sources.versions import Version

FORMAT_VERSION = 1

_CHECKSUM_BYTES = 4
_log = logging.getLogger("gpuload")


def place_for(real_name: str, what: str) -> Path:
    digest = hashlib.sha256(real_name.encode(errors="surrogateescape")).hexdigest()[:32]
    return index_directory().expanduser() / "archives" / f"{digest}.{what}-{FORMAT_VERSION}"


def load(place: Path, version: Version) -> tuple[Any, list[bytes]] | None:
    """Return what was saved for this version of the archive, if it is there and whole."""
    try:
        with Step("reading", place):
            data = place.read_bytes()
    except OSError:
        return None
    checksum, body = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
    if not body or checksum != _checksum(body):
        return None
    line, _, parts = body.partition(b"\n")
    head = json.loads(line)
    if head["archive"] != list(version):
        return None
    bounds = pairwise(accumulate(head["sizes"], initial=0))
    return head["facts"], [parts[start:end] for start, end in bounds]


def save(place: Path, version: Version, facts: Any, parts: Sequence[bytes]) -> None:
    head = {"archive": version, "facts": facts, "sizes": [len(part) for part in parts]}
    body = b"".join([json.dumps(head).encode(), b"\n", *parts])
    try:  # A file that a power cut spoils fails its checksum, and is made again.
        with Step("writing", place):
            write_atomically(place, _checksum(body) + body, sync=False)
    except OSError as error:
        _log.info("gpuload cannot keep a listing in %s: %s.", place.parent, error.strerror)


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES)

"""One index within a pack.

A short one is the bytes of ``storage``, deflated, and its checksum covers all of that. A long one
is those bytes as they are, and then a table with an entry for each of their pages. Its checksum
covers only that table, so that a clip can read and check just the pages that it needs.
"""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuload.index import storage
from gpuload.index.types import VideoIndex
from gpuload.sources.locations import Location

PAGE_BYTES = 16 << 10
PAGE = np.dtype([("checksum", "<u4"), ("start", "V8")])
"""With the start of each page, a search of a sorted array needs only one of them."""

_MOST_WHOLE_BYTES = 256 << 10

Read = Callable[[int, int], bytes]
"""It takes a position within one record, and a count of bytes."""


class SpoiltError(Exception):
    """Some stored bytes are gone, cannot be read, or fail their checksum."""


class Record(NamedTuple):
    data: bytes
    paged_bytes: int
    """How many bytes come before the table of pages, or 0 if there is none."""
    checksum: int


def encode(index: VideoIndex) -> Record:
    data = storage.to_bytes(index, changed_ns=0)
    if len(data) <= _MOST_WHOLE_BYTES:
        data = zlib.compress(data, 1)
        return Record(data, 0, zlib.crc32(data))
    pages = (data[start : start + PAGE_BYTES] for start in range(0, len(data), PAGE_BYTES))
    table = np.array([(zlib.crc32(page), page[:8].ljust(8)) for page in pages], PAGE).tobytes()
    return Record(data + table, len(data), zlib.crc32(table))


def decode(record: Record, path: Location) -> VideoIndex:
    """Return the whole index, or raise ``SpoiltError``."""
    data, paged_bytes, checksum = record
    require_checksum(data[paged_bytes:], checksum)
    if not paged_bytes:
        data = zlib.decompressobj().decompress(data, _MOST_WHOLE_BYTES)
    if not (found := storage.from_bytes(data[: paged_bytes or None], path)):
        raise SpoiltError
    return found[0]


def require_checksum(data: bytes, checksum: int) -> bytes:
    if zlib.crc32(data) != checksum:
        raise SpoiltError
    return data

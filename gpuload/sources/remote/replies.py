"""Checking that an HTTP reply holds the bytes that were asked for, and no others."""

import errno
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

from gpuload._common.watch import WatchedThread
from gpuload.sources.remote.failures import Failure

_IGNORES_RANGE = (
    "its server ignores Range, so every clip would download the whole file. Use a server that "
    "answers Range with 206, or download the file."
)
_COMPRESSED = (
    "it is sent with Content-Encoding: {}, so its bytes cannot be read by their position. Store "
    "it and serve it without that."
)


class Extent(NamedTuple):
    length: int
    """How many bytes the body has."""
    size: int
    """How many the whole object has."""


def range_header(position: int, count: int) -> str:
    return f"bytes={position}-{position + count - 1}"


def stated_size(status: int, headers: Mapping[str, str]) -> int | None:
    """Return the size of the whole object, if the reply tells it."""
    stated = headers.get("content-length" if status == 200 else "content-range", "")
    size = stated.rpartition("/")[2]
    return int(size) if size.isdecimal() else None


def checked_extent(status: int, headers: Mapping[str, str], position: int, wanted: int) -> Extent:
    if (encoding := headers.get("content-encoding", "")) not in ("", "identity"):
        raise Failure(errno.EPROTO, _COMPRESSED.format(encoding[:20]))
    size = stated_size(status, headers)
    if status == 200:  # This is a proper answer only if all of the object was asked for.
        if position or size is None or size > wanted:
            raise Failure(errno.EPROTO, _IGNORES_RANGE)
        return Extent(size, size)
    given = re.match(r"bytes[ =](\d+)-(\d+)/", headers.get("content-range", ""))
    if size is None or not given or int(given[1]) != position:
        raise Failure(errno.EPROTO, "its server sent other bytes than were asked for. Use another.")
    count = min(wanted, size - position)
    if int(given[2]) + 1 - position != count:
        raise _wrong_length(int(given[2]) + 1 - position, count)
    return Extent(count, size)


async def fill(
    target: memoryview, next_chunk: Callable[[], Awaitable[bytes]], waiter: WatchedThread | None
) -> None:
    """Copy a body of exactly the target's length. Its first chunk does not count as progress."""
    filled = 0
    while chunk := await next_chunk():
        if filled + len(chunk) > len(target):
            raise _wrong_length(filled + len(chunk), len(target))
        target[filled : filled + len(chunk)] = chunk
        if waiter and filled:
            waiter.watch.beats += 1
        filled += len(chunk)
    if filled < len(target):
        raise _wrong_length(filled, len(target))


def _wrong_length(given: int, wanted: int) -> Failure:
    return Failure(errno.EIO, f"the reply had {given:,} bytes in place of {wanted:,}")

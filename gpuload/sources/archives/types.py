"""What an archive says about one of its members."""

from enum import IntEnum
from typing import NamedTuple

from gpuload._common.errors import BadVideoError

LONGEST_NAME = 4096


class ArchiveError(BadVideoError, ValueError):
    """A whole archive cannot be listed. For a loader, that is the fault of each clip in it."""


class Kind(IntEnum):
    """Kept listings hold these numbers."""

    PLAIN = 0
    """A tar's file, which has no checksum."""
    STORED = 1
    DEFLATED = 2
    FOLDER = 3
    LINK = 4
    SPECIAL = 5
    SPARSE = 6
    ENCRYPTED = 7
    OTHER_METHOD = 8
    OVERLAPPING = 9


class Member(NamedTuple):
    kind: int
    start: int = 0
    size: int = 0
    packed_size: int = 0
    """The bytes that a deflated member takes in its archive."""
    checksum: int = 0
    starts_with_header: bool = False
    """``start`` is that of a zip member's own header, which must be read to find the data."""


class Found(NamedTuple):
    """A member as the reader of a format meets it."""

    name: str
    member: Member
    target: str | None = None
    """What a link leads to. It is a hard link unless the member's kind is ``LINK``."""

"""What a kind of remote storage must be able to do."""

import hashlib
import secrets
import stat
from abc import ABC, abstractmethod
from typing import NamedTuple

from gpuload.sources.listed import ListedEntry
from gpuload.sources.locations import Url
from gpuload.sources.versions import Version

CONNECTIONS = 256
CONNECT_S = 10
SILENCE_S = 30
"""A connection that gives nothing for so long counts as dropped."""

_THIS_RUN = secrets.randbits(62) + 1


class Reply(NamedTuple):
    filled: int
    version: Version
    """That of the object which these very bytes came from."""


class Page(NamedTuple):
    entries: list[ListedEntry]
    next_token: str | None = None


class Client(ABC):
    """Threads share it. Each method makes one try, and may raise anything."""

    lists_versions = False
    """Whether its pages are in the order of the names, and have the files' versions."""

    @abstractmethod
    def read(self, url: Url, position: int, target: memoryview) -> Reply:
        """Fill all of ``target`` that lies within the object."""

    @abstractmethod
    def look(self, url: Url) -> Version | None:
        """Return a file's version, or ``None`` for a folder."""

    @abstractmethod
    def page(self, folder: Url, token: str | None, after: str) -> Page:
        """Return a part of a listing. Names that sort before ``after`` may be left out."""


def version_from(size: int, tag: str) -> Version:
    """A digest of the server's tag, such as an ETag, stands in for the time of the last change.

    With no tag, a change to the same size cannot be seen, so nothing that an earlier run has
    stored about the file may be trusted.
    """
    digest = hashlib.sha256(tag.strip('"').encode(errors="replace")).digest()
    return Version(size, int.from_bytes(digest[:8]) >> 1, 0 if tag else _THIS_RUN)


def child(
    folder: Url, name: str, *, is_folder: bool = False, version: Version | None = None
) -> ListedEntry:
    return ListedEntry(name, folder / name, stat.S_IFDIR if is_folder else stat.S_IFREG, version)

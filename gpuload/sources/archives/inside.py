"""A place in an archive, which answers what the system would for a file or folder."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gpuload._common.errors import ChangedFileError
from gpuload.sources import files
from gpuload.sources.archives.member_files import MemberFile, require_readable
from gpuload.sources.archives.types import ArchiveError, Kind, Member
from gpuload.sources.listed import ListedEntry
from gpuload.sources.locations import AnyLocation, Url, as_location, name_of
from gpuload.sources.versions import CHANGED, Fingerprint, Version

if TYPE_CHECKING:
    from gpuload.sources.archives.archive import Archive

_KINDS: dict[int, int] = {Kind.FOLDER: stat.S_IFDIR, Kind.SPECIAL: stat.S_IFIFO}


class Inside:
    __slots__ = ("_place", "archive", "name")

    def __init__(self, archive: Archive, name: str, place: AnyLocation) -> None:
        """``name`` is the part of ``place`` that follows the archive."""
        self.archive, self.name, self._place = archive, name, place

    def kind(self) -> int | None:
        member = self._member(self.name)
        return _kind_of(member) if member else None

    def exists(self) -> bool:
        """What is in an archive that cannot be listed may well be there. Opening it says more."""
        return isinstance(self.archive.contents, str) or self.kind() is not None

    def has(self, fingerprint: Fingerprint) -> bool:
        try:
            return self.version().fingerprint == fingerprint
        except (FileNotFoundError, ArchiveError):
            return False

    def version(self) -> Version:
        return self.archive.version_of(self._existing()) if self.name else self.archive.version

    def open(self, fingerprint: Fingerprint | None) -> MemberFile:
        member = self._existing()
        version = self.archive.version_of(member)
        if fingerprint and fingerprint != version.fingerprint:
            raise ChangedFileError(CHANGED)
        require_readable(member)
        source = files.open_source(self.archive.place, self.archive.version.fingerprint)
        path = as_location(self._place)
        return MemberFile(path, version, member, source, was_checked=fingerprint is not None)

    def child(self, name: str) -> Member:
        """Return the member of this name in this folder, or raise if it cannot be read."""
        member = Inside(self.archive, f"{self.name}/{name}", self._place)._existing()
        require_readable(member)
        return member

    def entries(self) -> Iterator[ListedEntry]:
        """A link back up the way that led here is left out, so that no walk goes round."""
        listing, place = self.archive.listing, self._place
        folder = listing.resolve(self.name)
        if folder is None or not listing.has_folder(folder):
            self._existing()
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), name_of(place))
        prefix = "" if isinstance(place, Url) else os.path.join(place, "")
        for name, own in listing.children(folder):
            member = self._member(f"{folder}/{name}") if own.kind == Kind.LINK else own
            if own.kind == Kind.LINK and listing.resolve(f"{folder}/{name}") in self._way_here():
                continue
            path = place / name if isinstance(place, Url) else prefix + name
            yield ListedEntry(name, path, _kind_of(member) if member else None)

    def _way_here(self) -> list[str | None]:
        names, resolve = self.name.split("/"), self.archive.listing.resolve
        return [resolve("/".join(names[:count])) for count in range(len(names) + 1)]

    def _member(self, name: str) -> Member | None:
        listing = self.archive.listing
        real = listing.resolve(name)
        return None if real is None else listing.get(real)

    def _existing(self) -> Member:
        if member := self._member(self.name):
            return member
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name_of(self._place))


def _kind_of(member: Member) -> int:
    return _KINDS.get(member.kind, stat.S_IFREG)

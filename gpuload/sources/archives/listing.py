"""All the members of one archive, by name, in about 10 bytes each.

Sorted names are much alike, so they are kept in compressed pages, and a look-up inflates one page.
"""

import posixpath
import struct
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuload.sources.archives.types import LONGEST_NAME, ArchiveError, Found, Kind, Member

_ROW = struct.Struct("<BqqqI?")
_PAGE_ROWS = 128
_MOST_LINKS_FOLLOWED = 40
_OBJECT_BYTES = 100
_OPEN_PAGE_BYTES = 16 << 10


class _Page(NamedTuple):
    number: int
    names: list[str]
    rows: bytes


@dataclass(slots=True)
class Listing:
    """A name has no ``.`` or ``..`` in it. That of a folder, if it is listed, ends with a slash."""

    first_names: list[str]
    pages: list[bytes]
    links: dict[str, str]
    """What each symbolic link says."""
    repeated: str | None
    """A name that several files have, of which the last counts."""
    _latest: _Page | None = field(default=None, compare=False)

    @classmethod
    def of(cls, walk: Iterable[Found]) -> "Listing":
        members, links, repeated = _by_name(walk)
        names = sorted(members)
        groups = [names[at : at + _PAGE_ROWS] for at in range(0, len(names), _PAGE_ROWS)]
        pages = [_packed(group, members) for group in groups]
        return cls([group[0] for group in groups], pages, links, repeated)

    def bytes_held(self) -> int:
        texts = [*self.first_names, *self.pages, *self.links, *self.links.values()]
        return sum(len(text) + _OBJECT_BYTES for text in texts) + _OPEN_PAGE_BYTES

    def get(self, name: str) -> Member | None:
        """Return the member of a resolved name. A folder need not have been listed itself."""
        if name and (found := self._first_from(name)) and found[0] == name:
            return found[1]
        return Member(Kind.FOLDER) if self.has_folder(name) else None

    def has_folder(self, name: str) -> bool:
        found = self._first_from(f"{name}/")
        return not name or (found is not None and found[0].startswith(f"{name}/"))

    def children(self, folder: str) -> Iterator[tuple[str, Member]]:
        """Yield what lies directly in a folder, by its last name."""
        prefix = f"{folder}/" if folder else ""
        following = self.members(prefix)
        while (found := next(following, None)) and found[0].startswith(prefix):
            name, slash, _ = found[0][len(prefix) :].partition("/")
            if slash:
                yield name, Member(Kind.FOLDER)
                following = self.members(f"{prefix}{name}0")  # A 0 sorts just after a slash.
            elif name:
                yield name, found[1]

    def members(self, first: str = "") -> Iterator[tuple[str, Member]]:
        """Yield all in the order of their names, from ``first`` on."""
        for number in range(max(bisect_right(self.first_names, first) - 1, 0), len(self.pages)):
            _, names, rows = self._page(number)
            for row in range(bisect_left(names, first), len(names)):
                yield names[row], Member._make(_ROW.unpack_from(rows, row * _ROW.size))

    def resolve(self, name: str) -> str | None:
        """Follow the links and each ``..``. Return ``None`` if they leave the archive, or loop."""
        done: list[str] = []
        left, followed = name.split("/")[::-1], 0
        while left:
            part = left.pop()
            if part == "..":
                if not done:
                    return None
                done.pop()
            elif self.links and (target := self.links.get("/".join([*done, part]))) is not None:
                followed += 1
                if target.startswith("/") or followed > _MOST_LINKS_FOLLOWED:
                    return None
                left += target.split("/")[::-1]
            elif part not in ("", "."):
                done.append(part)
        return "/".join(done)

    def _first_from(self, name: str) -> tuple[str, Member] | None:
        return next(self.members(name), None)

    def _page(self, number: int) -> _Page:
        page = self._latest
        if page is None or page.number != number:
            data = zlib.decompress(self.pages[number])
            text, _, rows = data.partition(b"\0\0")
            page = _Page(number, text.decode(errors="surrogateescape").split("\0"), rows)
            self._latest = page
        return page


def _packed(names: list[str], members: dict[str, Member]) -> bytes:
    text = "\0".join(names).encode(errors="surrogateescape")
    return zlib.compress(b"".join([text, b"\0\0", *(_ROW.pack(*members[n]) for n in names)]), 4)


def _by_name(walk: Iterable[Found]) -> tuple[dict[str, Member], dict[str, str], str | None]:
    """Return the members as unpacking would leave them, the links, and a name that came twice."""
    members: dict[str, Member] = {}
    links: dict[str, str] = {}
    repeated = None
    for given, member, target in walk:
        if max(len(given), len(target or "")) > LONGEST_NAME:
            raise ArchiveError(f"has a name of more than {LONGEST_NAME:,} letters. Make it again.")
        if not (name := _within(given)):
            continue
        if member.kind == Kind.FOLDER:
            name += "/"
        elif name in members:
            repeated = name
            links.pop(name, None)
        if target is not None and member.kind != Kind.LINK:
            original = _within(target)
            member = members.get(original, Member(Kind.LINK))
            target = links.get(original, "/") if member.kind == Kind.LINK else None
        if target is not None:
            links[name] = target or "/"
        members[name] = member
    return members, links, repeated


def _within(name: str) -> str:
    """Take the archive's top for the root of all, so that no name can lead out of it."""
    return posixpath.normpath(f"/{name}").lstrip("/")

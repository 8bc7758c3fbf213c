"""Reading the many small texts of an archive, such as a shard's captions, and keeping them."""

from collections.abc import Callable
from typing import NamedTuple

from gpuload._common.errors import BadVideoError, ChangedFileError
from gpuload.sources.archives import kept
from gpuload.sources.archives.archive import Archive, archive_at
from gpuload.sources.archives.types import Found, Kind, Member
from gpuload.sources.archives.window import Window
from gpuload.sources.files import open_source
from gpuload.sources.locations import Location, Url

LONGEST_TEXT_BYTES = 1 << 20

_NO_TEXT = b"\0"


class Texts(NamedTuple):
    names: list[str]
    """Of all the archive's files, in the order in which they lie."""
    texts: dict[str, str]
    """Those of the wanted files that are UTF-8, and not too long."""
    repeated: str | None


def read_texts(place: Location, is_wanted: Callable[[str], bool]) -> Texts | None:
    """Return ``None`` if there is no such file. A new tar is listed and read in one pass."""
    by_start: dict[int, bytes] = {}

    def visit(window: Window, found: Found) -> None:
        if found.member.kind == Kind.PLAIN and found.target is None and is_wanted(found.name):
            by_start[found.member.start] = _read_in_place(window, found.member)

    archive = archive_at(place if isinstance(place, Url) else str(place), visit)
    if archive is None:
        return None
    listed = sorted(archive.listing.members(), key=lambda pair: pair[1].start)
    members = {name: member for name, member in listed if member.kind != Kind.FOLDER}
    wanted = {name: member for name, member in members.items() if is_wanted(name)}
    saved = None if by_start else kept.load(place, "texts", archive.version)
    names, parts = saved or ([], [])
    if names != list(wanted):
        names, parts = list(wanted), _read_all(archive, wanted, by_start)
        kept.save(place, "texts", archive.version, names, parts)
    pairs = zip(names, parts, strict=True)
    texts = {name: part.decode("utf-8-sig") for name, part in pairs if part != _NO_TEXT}
    return Texts(list(members), texts, archive.listing.repeated)


def _read_all(archive: Archive, wanted: dict[str, Member], known: dict[int, bytes]) -> list[bytes]:
    with open_source(archive.place, archive.version.fingerprint) as file:
        window = Window(file, archive.place)
        return [
            (known.get(member.start) or _read_in_place(window, member))
            if member.kind == Kind.PLAIN
            else _read_alone(archive.place / name, member)
            for name, member in wanted.items()
        ]


def _read_in_place(window: Window, member: Member) -> bytes:
    is_small = member.size <= LONGEST_TEXT_BYTES
    return _if_text(window.read(member.start, member.size)) if is_small else _NO_TEXT


def _read_alone(path: Location, member: Member) -> bytes:
    """This is for a link, and for a member of a zip."""
    if not member.size and member.kind in (Kind.STORED, Kind.DEFLATED):
        return b""
    try:
        with open_source(path) as file:
            return _if_text(file.read()) if file.size() <= LONGEST_TEXT_BYTES else _NO_TEXT
    except ChangedFileError:
        raise
    except (BadVideoError, FileNotFoundError):
        return _NO_TEXT


def _if_text(data: bytes) -> bytes:
    try:
        return _NO_TEXT if "\0" in data.decode() else data
    except UnicodeDecodeError:
        return _NO_TEXT

"""One version of one archive with its listing, which comes from memory, the disk or a pass."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from gpuload._common.memory import Memory
from gpuload._common.turns import Turns
from gpuload.sources import files, folders
from gpuload.sources.archives import formats, kept
from gpuload.sources.archives.listing import Listing
from gpuload.sources.archives.types import ArchiveError, Found, Member
from gpuload.sources.archives.window import Window
from gpuload.sources.locations import Location, Url
from gpuload.sources.versions import Version

Visitor = Callable[[Window, Found], None]
"""It is shown each member while the archive is read there, if the archive has to be listed."""

_MEMORY_BYTES = 256 << 20
_FAULT_BYTES = 1 << 10
_SIZE_SPREAD = 0x9E3779B97F4A7C15
_LARGEST_TIME = (1 << 63) - 1


class Archive(NamedTuple):
    place: Location
    version: Version
    contents: Listing | str
    """Or why it has none, which is remembered so that each clip does not go through it again."""

    @property
    def listing(self) -> Listing:
        if isinstance(self.contents, str):
            raise ArchiveError(f"{self.place} {self.contents}")
        return self.contents

    def version_of(self, member: Member) -> Version:
        """A member's own time could stay when it is replaced, so it gets one from its archive."""
        size, modified_ns, changed_ns = self.version
        stamp = (modified_ns + size * _SIZE_SPREAD + member.start) & _LARGEST_TIME
        return Version(member.size, stamp, changed_ns)

    def bytes_held(self) -> int:
        return _FAULT_BYTES if isinstance(self.contents, str) else self.contents.bytes_held()


known: Memory[Archive] = Memory(_MEMORY_BYTES, Archive.bytes_held)
"""Each as it was last seen, by its URL or the text of its path."""
turns = Turns()


def archive_at(key: str | Url, visit: Visitor | None = None) -> Archive | None:
    """Return the archive as it is now, or ``None`` if nothing is there but perhaps a folder."""
    archive = known.get(key)
    place = archive.place if archive else key if isinstance(key, Url) else Path(key)
    try:
        version = files.version_of(place)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None
    if archive and archive.version == version:
        return archive
    with turns.at(key):
        if (archive := known.get(key)) and archive.version == version:
            return archive
        known.drop(key)
        # A remote folder has no size, so a file takes no second request to tell.
        if not ((isinstance(place, Url) and version.size) or folders.is_file(place)):
            return None
        archive = Archive(place, version, _contents(place, version, visit))
        known.put(key, archive)
        return archive


def _contents(place: Location, version: Version, visit: Visitor | None) -> Listing | str:
    if not version.size:
        return "is empty. Download or make it again."
    if saved := kept.load(place, "listing", version):
        facts, pages = saved
        return Listing(facts["first_names"], pages, facts["links"], facts["repeated"])
    try:
        with files.open_source(place, version.fingerprint) as file:
            listing = Listing.of(_visited(Window(file, place), place.name, visit))
    except ArchiveError as error:
        return str(error)
    facts = {name: getattr(listing, name) for name in ("first_names", "links", "repeated")}
    kept.save(place, "listing", version, facts, listing.pages)
    return listing


def _visited(window: Window, name: str, visit: Visitor | None) -> Iterator[Found]:
    for found in formats.walk(window, name):
        if visit:
            visit(window, found)
        yield found

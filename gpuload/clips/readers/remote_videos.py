"""Finding videos behind URLs, from listings or with no request at all.

A video is absent only if a listing says so. Where there is none, it is taken as it is named, and
the loader reports it if it is not there.
"""

import errno
import operator
import posixpath
from collections.abc import Callable, Iterable
from typing import TypeVar

from gpuload._common.errors import StorageError
from gpuload.clips.readers import matching
from gpuload.clips.readers.annotations import Missing
from gpuload.clips.readers.matching import Listing
from gpuload.clips.readers.walking import SEARCH_DEPTH, Level, look_into
from gpuload.clips.suffixes import MEDIA_SUFFIXES
from gpuload.sources import folders
from gpuload.sources.archives.formats import SUFFIX
from gpuload.sources.locations import Location, Url
from gpuload.sources.side_by_side import ask_each

T = TypeVar("T")

_MOST_FOLDERS = 4096
"""With more, listing comes near to a request for each video, and is done only where needed."""
_CANNOT_LIST = (errno.EACCES, errno.EPROTO)


def has_sure_listing(folder: Location) -> bool:
    """A web server need not list a folder, nor even admit that there is one."""
    return not (isinstance(folder, Url) and folder.is_web) or bool(SUFFIX.search(folder.key))


class RemoteVideos:
    """Give :meth:`list_folders_of` all the URLs before any is found."""

    def __init__(self, root: Location, missing: Missing, doubles: list[str]) -> None:
        self._root, self._missing, self._doubles = root, missing, doubles
        self._listings: dict[Url, Listing | None] = {}
        self._tree: Listing | None = None
        self.unchecked = 0
        """How many videos no listing could vouch for."""

    def list_folders_of(self, urls: Iterable[Url]) -> None:
        wanted: dict[Url, set[str]] = {}
        for url in urls:
            if self._has_the_roots_query(url) and url.is_listed_by_parent:
                wanted.setdefault(url.parent, set()).add(url.name)
        wanted = {folder: own for folder, own in wanted.items() if self.may_be_listed(folder)}
        if len(wanted) > _MOST_FOLDERS and self._missing != "skip":
            wanted = {f: own for f, own in wanted.items() if not all(map(_has_suffix, own))}
        if not all(map(has_sure_listing, wanted)) and not self._root_has_a_page():
            wanted = {folder: own for folder, own in wanted.items() if has_sure_listing(folder)}
        listings = ask_each(lambda folder: self._listing(folder, wanted[folder]), wanted)
        self._listings = dict(zip(wanted, listings, strict=True))

    def list_tree(self, root: Url) -> None:
        """List the folders of each level side by side. The tree holds paths from the root."""
        paths: list[str] = []
        names = [""]
        for _ in range(SEARCH_DEPTH + 1):
            levels = ask_each(self._level, [root / name for name in names])
            if None in levels:
                return
            inner = []
            for name, level in zip(names, filter(None, levels), strict=True):
                paths += [posixpath.join(name, entry.name) for entry in level.videos]
                inner += [posixpath.join(name, entry.name) for entry in level.inner]
            names = inner
        if paths or has_sure_listing(root):
            self._tree = matching.by_key(paths)

    def find(self, url: Url) -> Url | None:
        listing = self._listings.get(url.parent) if self._listings else None
        if listing is None or not url.is_listed_by_parent:
            self.unchecked += 1
            return url
        name = url.name
        if not (found := matching.same_name(name, listing.get(matching.name_key(name), []))):
            return None
        best = matching.choose(found, name, operator.eq, self._doubles)
        return url if best == name else url.parent / best

    def search(self, root: Url, video: str, usual: Url) -> Url | None:
        if self._tree is None:
            self.unchecked += 1
            return usual
        found = self._tree.get(matching.name_key(usual.name))
        return root / matching.choose(found, video, operator.eq, self._doubles) if found else None

    def may_be_listed(self, url: Url) -> bool:
        """Of web servers, only the root's is asked."""
        return not url.is_web or (
            self._has_the_roots_query(url) and folders.is_inside(url, self._root)
        )

    def _has_the_roots_query(self, url: Url) -> bool:
        """A query of a URL's own may say which file it is, or open only that one."""
        return url.text.partition("?")[2] == str(self._root).partition("?")[2] or not url.is_web

    def _root_has_a_page(self) -> bool:
        root = self._root
        return isinstance(root, Url) and bool(self.asking(root, lambda: folders.entries(root)))

    def _level(self, folder: Url) -> Level | None:
        is_root = folder == self._root / ""
        return self.asking(folder, lambda: look_into(folder, is_root=is_root), Level([], []))

    def _listing(self, folder: Url, wanted: set[str]) -> Listing | None:
        def files() -> list[str]:
            names, left = [], set(wanted)
            for entry in folders.scan(folder):
                if folders.is_file(entry):
                    names.append(entry.name)
                    left.discard(entry.name)
                if not left:  # The rest of a huge folder is not needed.
                    break
            return names

        try:
            names = self.asking(folder, files, list[str]())
        except StorageError as error:  # A bucket may let its files be read, but not listed.
            if error.errno == errno.EACCES and folders.is_file(folder / min(wanted)):
                return None
            raise
        if names is None or not (has_sure_listing(folder) or any(map(_has_suffix, names))):
            return None  # A page that links to no video may be no listing.
        return matching.by_key(names)

    def asking(self, folder: Url, ask: Callable[[], T], if_absent: T | None = None) -> T | None:
        """Return ``None`` if the folder has no listing for us. Failing storage raises."""
        is_sure = has_sure_listing(folder)
        try:
            return ask()
        except (FileNotFoundError, NotADirectoryError):
            return if_absent if is_sure else None
        except StorageError as error:
            is_refused = error.errno == errno.EACCES
            if (is_refused and self._missing == "keep") or (
                not is_sure and error.errno in _CANNOT_LIST
            ):
                return None
            raise


def _has_suffix(name: str) -> bool:
    return name.lower().endswith(MEDIA_SUFFIXES)

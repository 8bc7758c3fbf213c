"""Finding the folders and archives of pictures that a file names. No picture is touched."""

import os
import posixpath
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

from gpuload.clips.picture_folders import any_picture, is_numbered_picture
from gpuload.clips.readers.annotations import Contents
from gpuload.clips.readers.matching import choose, name_key
from gpuload.clips.readers.remote_videos import has_sure_listing
from gpuload.clips.readers.videos import VideoFinder
from gpuload.clips.readers.walking import SEARCH_DEPTH
from gpuload.sources import folders
from gpuload.sources.archives.formats import is_archive_name
from gpuload.sources.locations import Location, Url, is_url
from gpuload.sources.side_by_side import ask_each

_NOT_FRAMES = ("flow", "flow_frames", "object_detection_images")
"""Datasets keep other pictures in these, under the same names as their frames."""
_PICTURES_IN_A_ROW = 20
"""A search leaves a folder that starts with this many pictures."""

Holdings = dict[str, bool]
"""The names of a folder's folders and archives, and for each, whether it is a folder."""


class PictureFinder:
    """A name means that archive, or that folder, which need not have the name's video suffix.

    What is absent, unchecked or found twice is noted in ``finder``, beside its own videos.
    """

    def __init__(
        self, root: Location, videos: Collection[str], contents: Contents, finder: VideoFinder
    ) -> None:
        self._root, self._contents, self._finder = root, contents, finder
        self._places: dict[str, Location] = {}
        self._holdings: dict[Location, Holdings | None] = {}
        self._tree: dict[str, list[str]] = {}
        with suppress(ValueError):  # find() raises it again, for a caller that knows the row.
            named = (self._usual(video) for video in videos if not self._is_searched(video))
            self._list({place.parent for place in named if self._may_be_listed(place)})
        if wanted := {name_key(posixpath.basename(v)) for v in videos if self._is_searched(v)}:
            self._walk(wanted)

    def find(self, video: str) -> Location:
        """Return the pictures' place, or where they should have been if they are absent."""
        if video not in self._places:
            usual = self._usual(video)
            found = self._search(video, usual) if self._is_searched(video) else self._look_up(usual)
            if not found:
                self._finder.absent[usual] = None
            self._places[video] = found or usual
        return self._places[video]

    def _is_searched(self, video: str) -> bool:
        return self._contents.search and not is_url(video)

    def _may_be_listed(self, place: Location) -> bool:
        return not isinstance(place, Url) or self._finder.remote.may_be_listed(place)

    def _usual(self, video: str) -> Location:
        if self._is_searched(video):  # Its format has added the suffix of a video.
            video = posixpath.join(posixpath.dirname(video), name_key(posixpath.basename(video)))
            video += ".tar" if self._contents.first_picture else ""
        if url := self._finder.url_of(video):
            return url
        path = Path(self._root if isinstance(self._root, Path) else "", self._finder.plain(video))
        return Path(folders.plain_folder(str(path))) if ".." in path.parts else path

    def _look_up(self, usual: Location) -> Location | None:
        if (holdings := self._holdings.get(usual.parent)) is None:
            self._finder.remote.unchecked += 1
            return usual
        if usual.name in holdings:
            return usual
        if not self._contents.verbatim and (name := name_key(usual.name)) in holdings:
            return usual.parent / name
        is_there = holdings and isinstance(usual, Path) and folders.is_folder(usual)
        return usual if is_there else None  # The file system may ignore case.

    def _search(self, video: str, usual: Location) -> Location | None:
        if self._holdings[self._root] is None:
            self._finder.remote.unchecked += 1
            return usual
        if not (paths := self._tree.get(name_key(posixpath.basename(video)))):
            return None
        return self._root / choose(paths, video, self._is_same, self._finder.doubles)

    def _is_same(self, first: str, second: str) -> bool:
        return folders.real_path(self._root / first) == folders.real_path(self._root / second)

    def _walk(self, wanted: set[str]) -> None:
        """Go down, a level at a time, until all are found. The tree holds paths from the root."""
        level, seen = {self._root: ""}, set()
        for depth in range(SEARCH_DEPTH + 1):
            self._list(level, leaves_frames=depth > 0)
            found, inner = [], []
            for folder, path in level.items():
                for name, is_folder in (self._holdings[folder] or {}).items():
                    if (name if is_folder else name.removesuffix(".tar")) in wanted:
                        found.append(posixpath.join(path, name))
                    elif is_folder and name not in _NOT_FRAMES:
                        inner.append(posixpath.join(path, name))
            for path in self._usable(found):
                self._tree.setdefault(os.path.basename(path).removesuffix(".tar"), []).append(path)
            if len(self._tree) == len(wanted):
                return
            level = {}
            for path in sorted(inner):
                if (real := folders.real_path(self._root / path)) not in seen:
                    seen.add(real)
                    level[self._root / path] = path

    def _usable(self, paths: list[str]) -> list[str]:
        """Only a dataset that comes in tars has them searched for. Its folders are preferred."""
        unpacked = [path for path in paths if not path.endswith(".tar")]
        if not (first := self._contents.first_picture):
            return unpacked
        places = [self._root / path / first for path in unpacked]
        have_first = ask_each(folders.is_file, places)
        whole = {path for path, has_first in zip(unpacked, have_first, strict=True) if has_first}
        tars = {path for path in paths if path.endswith(".tar") and path[:-4] not in whole}
        for path in unpacked:
            if path not in whole and f"{path}.tar" not in tars and any_picture(self._root / path):
                raise ValueError(
                    f"{self._root / path} lacks {first}, so its frames would get wrong times. "
                    "Unpack its tar again, or remove the folder."
                )
        return sorted(whole | tars)

    def _list(self, places: Collection[Location], *, leaves_frames: bool = False) -> None:
        listing = partial(self._listing, leaves_frames=leaves_frames)
        self._holdings.update(zip(places, ask_each(listing, places), strict=True))

    def _listing(self, folder: Location, *, leaves_frames: bool) -> Holdings | None:
        """Return ``None`` if a web server has no listing for us."""
        look = partial(_holdings_of, folder, leaves_frames)
        if isinstance(folder, Url):
            holdings = self._finder.remote.asking(folder, look, Holdings())
            return holdings if holdings or has_sure_listing(folder) else None
        try:
            return look()
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return {}  # What lies in it is reported as missing.


def _holdings_of(folder: Location, leaves_frames: bool) -> Holdings:
    holdings: Holdings = {}
    pictures = 0
    for entry in folders.scan(folder):
        if folders.is_stray(entry.name):
            continue
        if folders.is_folder(entry):
            holdings[entry.name] = True
        elif is_archive_name(entry.name) and folders.is_file(entry):
            holdings[entry.name] = False
        pictures += is_numbered_picture(entry.name)
        if leaves_frames and pictures >= _PICTURES_IN_A_ROW and not holdings:
            break
    return holdings

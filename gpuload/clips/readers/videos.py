"""Finding the videos that a file names. Each folder is listed once, and no video is touched."""

import os
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from gpuload.clips.readers.annotations import Missing
from gpuload.clips.readers.matching import Listing, by_key, choose, name_key, same_name
from gpuload.clips.readers.remote_videos import RemoteVideos
from gpuload.clips.readers.urls import UrlRule
from gpuload.clips.readers.walking import SEARCH_DEPTH, walk
from gpuload.sources import folders
from gpuload.sources.locations import Location, Url, is_url


class VideoFinder:
    """Looks up names as paths from ``root`` or, with ``search``, in any folder under it."""

    def __init__(
        self,
        root: Location,
        videos: Collection[str],
        rule: UrlRule,
        missing: Missing,
        *,
        search: bool,
        verbatim: bool,
    ) -> None:
        """``videos`` are all that will be asked for, so that remote folders are listed together."""
        self._root, self._rule, self._search, self._verbatim = root, rule, search, verbatim
        self._folders: dict[str, _Folder] = {}
        self.absent: dict[Location, None] = {}
        """The videos that were not found, as a set that keeps their order."""
        self.doubles: list[str] = []
        """For each video that is there more than once, this says which was taken."""
        self.remote = RemoteVideos(root, missing, self.doubles)
        self._urls: dict[str, Url] = {}
        try:
            self._urls = {video: url for video in videos if (url := self.url_of(video))}
        except ValueError:  # find() raises it again, for a caller that knows the row.
            return
        if search and videos and isinstance(root, Url):
            self.remote.list_tree(root)
        self.remote.list_folders_of(u for v, u in self._urls.items() if not search or is_url(v))

    def find(self, video: str) -> Location:
        """Return the video's place, or where it should have been if it is absent."""
        url = self._urls.get(video) or self.url_of(video)
        return self._look_up_url(video, url) if url else self._look_up(video)

    def plain(self, video: str) -> str:
        if self._verbatim or is_url(video):
            return video
        video = video.replace("\\", "/")
        return os.path.expanduser(video) if video.startswith("~/") else video

    def url_of(self, video: str) -> Url | None:
        if isinstance(self._root, Url) or "://" in video:
            return self._rule.locate(self.plain(video), self._root)
        return None

    def _look_up_url(self, video: str, url: Url) -> Url:
        if self._search and isinstance(self._root, Url) and not is_url(video):
            found = self.remote.search(self._root, self.plain(video), url)
        else:
            found = self.remote.find(url)
        if not found:
            self.absent[url] = None
        return found or url

    def _look_up(self, video: str) -> Path:
        start, slash, name = self.plain(video).rpartition("/")
        if not (folder := self._folders.get(start + slash)):
            root = self._root if isinstance(self._root, Path) else ""
            path = os.path.dirname(os.path.join(root, start + slash))
            folder = self._folders[start + slash] = _Folder(path)
        if self._search and isinstance(self._root, Path):
            home, found = folder.given, self._tree.get(name_key(name), [])
        elif name in folder.files:
            return folder.path / name
        else:
            home = str(folder.path)
            found = same_name(name, folder.listing.get(name_key(name), []))
            if not found and folder.files and folders.is_file(path := os.path.join(home, name)):
                found = [path]  # The file system ignores case.
        usual = os.path.join(home, name)
        if not found:
            self.absent[absent := Path(usual)] = None
            return absent
        return Path(choose(found, usual, folders.is_same_file, self.doubles))

    @cached_property
    def _tree(self) -> Listing:
        return by_key(walk(str(self._root), SEARCH_DEPTH, set()))


class _Folder:
    """A local folder, which is listed when it is first looked into."""

    def __init__(self, given: str) -> None:
        self.given = given

    @cached_property
    def path(self) -> Path:
        return Path(folders.plain_folder(self.given))

    @cached_property
    def files(self) -> set[str]:
        try:  # A broken link is no file, so its video counts as absent.
            return {entry.name for entry in folders.scan(self.path) if folders.is_file(entry)}
        except (FileNotFoundError, NotADirectoryError):
            return set()

    @cached_property
    def listing(self) -> Listing:
        return by_key(os.path.join(self.path, name) for name in self.files)

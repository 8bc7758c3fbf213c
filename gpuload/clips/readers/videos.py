"""Finding the videos that a file names. Each folder is listed once, and no video is touched."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from gpuload._common.wording import examples
from gpuload.clips.suffixes import MEDIA_SUFFIXES, STILL_SUFFIXES, VIDEO_SUFFIXES
from gpuload.sources.folders import is_folder, is_stray, plain_folder

_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_SEARCH_DEPTH = 5
_FRAMES_IN_A_ROW = 200
"""A folder that starts with this many stills and no video holds extracted frames."""

Listing = dict[str, list[str]]
"""Paths by :func:`_key`."""


class Finder:
    """Looks up names as paths from ``root`` or, with ``search``, in any folder under it."""

    def __init__(self, root: Path, *, search: bool, verbatim: bool) -> None:
        self._root, self._search, self._verbatim = str(root), search, verbatim
        self._folders: dict[str, tuple[str, Listing]] = {}
        self._tree = _by_key(_walk(self._root, _SEARCH_DEPTH, set())) if search else {}
        self.doubles: list[str] = []
        """For each video that is there more than once, which one was taken."""

    def find(self, video: str) -> tuple[Path, bool]:
        """The video's path and ``True``, or where it should have been and ``False``."""
        if not self._verbatim:
            if _URL.match(video):
                raise ValueError(f"{video} is a URL. Download the video, and give its path.")
            video = video.replace("\\", "/")
            video = os.path.expanduser(video) if video.startswith("~/") else video
        folder, name = os.path.split(os.path.join(self._root, video))
        if self._search:
            found = self._tree.get(_key(name), [])
        else:
            folder, listing = self._list(folder)
            found = _same_name(name, listing.get(_key(name), []))
            if not found and listing and os.path.isfile(path := os.path.join(folder, name)):
                found = [path]  # The file system ignores case.
        if len(found) > 1:
            found = [self._choose(found, folder, name)]
        return (Path(found[0]), True) if found else (Path(folder, name), False)

    def _list(self, folder: str) -> tuple[str, Listing]:
        if folder not in self._folders:
            plain = plain_folder(folder)
            try:
                with os.scandir(plain) as entries:
                    self._folders[folder] = plain, _by_key(e.path for e in entries if _is_file(e))
            except (FileNotFoundError, NotADirectoryError):
                self._folders[folder] = plain, {}
        return self._folders[folder]

    def _choose(self, paths: list[str], folder: str, name: str) -> str:
        """Take the one where the dataset puts it, else the nearest, else that with its suffix."""

        def rank(path: str) -> tuple[bool, int, bool]:
            own_folder, own_name = os.path.split(path)
            elsewhere = _letters(own_folder) != _letters(folder)
            return elsewhere, path.count(os.sep), own_name.lower() != name.lower()

        best, *others = sorted(paths, key=lambda path: (rank(path), path))
        others = [path for path in others if not os.path.samefile(path, best)]
        if others and rank(others[0]) == rank(best):
            raise ValueError(
                f"{name} could be any of {examples([best, *others])}. "
                "Give a root that holds only one of them, or move the others."
            )
        if others:
            self.doubles.append(f"{best}, not {others[0]}")
        return best


def _key(name: str) -> str:
    """The name without its suffix. A cache keeps ``a.avi`` as ``a.avi.mp4``, which is ``a`` too."""
    name = unicodedata.normalize("NFC", name)
    while name.lower().endswith(MEDIA_SUFFIXES):
        name = name[: name.rindex(".")]
    return name


def _by_key(paths: Iterator[str]) -> Listing:
    listing: Listing = {}
    for path in paths:
        listing.setdefault(_key(os.path.basename(path)), []).append(path)
    return listing


def _same_name(name: str, paths: list[str]) -> list[str]:
    """Of the paths with a name's key, those that it can mean. ``a.avi`` never means ``a.mkv``."""
    if exact := [path for path in paths if os.path.basename(path) == name]:
        return exact
    if not name.lower().endswith(MEDIA_SUFFIXES):
        return [path for path in paths if path.lower().endswith(VIDEO_SUFFIXES)]
    wanted = unicodedata.normalize("NFC", name).lower()
    names = {p: unicodedata.normalize("NFC", os.path.basename(p)).lower() for p in paths}
    same = [path for path in paths if names[path] == wanted]
    return same or [path for path in paths if names[path] == f"{wanted}.mp4"]


def _is_file(entry: os.DirEntry[str]) -> bool:
    """A broken link is a missing video."""
    return os.path.isfile(entry) if entry.is_symlink() else entry.is_file()


def _letters(folder: str) -> str:
    """Kinetics' class folders are spelled with and without spaces and brackets."""
    return re.sub(r"[ _'()]", "", os.path.normpath(folder))


def _walk(folder: str, depth: int, seen: set[str]) -> Iterator[str]:
    if (real := os.path.realpath(folder)) in seen:
        return
    seen.add(real)
    videos, folders, stills = [], [], 0
    try:
        with os.scandir(folder) as entries:
            for entry in (entry for entry in entries if not is_stray(entry.name)):
                if is_folder(entry):
                    folders.append(entry.path)
                elif entry.name.lower().endswith(VIDEO_SUFFIXES) and _is_file(entry):
                    videos.append(entry.path)
                stills += entry.name.lower().endswith(STILL_SUFFIXES)
                if stills >= _FRAMES_IN_A_ROW and not (videos or folders) and depth < _SEARCH_DEPTH:
                    return
    except (FileNotFoundError, PermissionError):  # Its videos are reported as missing.
        return
    yield from videos
    for inner in sorted(folders) if depth else ():
        yield from _walk(inner, depth - 1, seen)

"""Finding the videos that a file names. Each folder is listed once, and no video is touched."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from gpuload._common.wording import examples
from gpuload.clips.suffixes import MEDIA_SUFFIXES, STILL_SUFFIXES, VIDEO_SUFFIXES
from gpuload.sources import folders

_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_SEARCH_DEPTH = 5
_FRAMES_IN_A_ROW = 200
"""A folder that starts with this many stills and no video holds extracted frames."""

Listing = dict[str, list[str]]
"""The paths that have each :func:`_key`."""


class VideoFinder:
    """Looks up names as paths from ``root`` or, with ``search``, in any folder under it."""

    def __init__(self, root: Path, *, search: bool, verbatim: bool) -> None:
        self._root, self._search, self._verbatim = str(root), search, verbatim
        self._listings: dict[str, tuple[str, Listing]] = {}
        self._tree = _by_key(_walk(self._root, _SEARCH_DEPTH, set())) if search else {}
        self._paths: dict[str, Path] = {}
        self.absent: dict[Path, None] = {}
        """The videos that were not found, as a set that keeps their order."""
        self.doubles: list[str] = []
        """For each video that is there more than once, this says which was taken."""

    def find(self, video: str) -> Path:
        """Return the video's path, or where it should have been if it is absent."""
        if video not in self._paths:
            self._paths[video] = self._look_up(video)
        return self._paths[video]

    def _look_up(self, video: str) -> Path:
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
            if not found and listing and folders.is_file(path := os.path.join(folder, name)):
                found = [path]  # The file system ignores case.
        if not found:
            self.absent[Path(folder, name)] = None
            return Path(folder, name)
        return Path(found[0] if len(found) == 1 else self._choose(found, folder, name))

    def _list(self, folder: str) -> tuple[str, Listing]:
        if folder not in self._listings:
            plain = folders.plain_folder(folder)
            try:  # A broken link is no file, so its video counts as absent.
                paths = [entry.path for entry in folders.scan(plain) if folders.is_file(entry)]
            except (FileNotFoundError, NotADirectoryError):
                paths = []
            self._listings[folder] = plain, _by_key(paths)
        return self._listings[folder]

    def _choose(self, paths: list[str], folder: str, name: str) -> str:
        """Take the one where the dataset puts it, else the nearest, else that with its suffix."""

        def rank(path: str) -> tuple[bool, int, bool]:
            own_folder, own_name = os.path.split(path)
            elsewhere = _letters(own_folder) != _letters(folder)
            return elsewhere, path.count(os.sep), own_name.lower() != name.lower()

        best, *others = sorted(paths, key=lambda path: (rank(path), path))
        others = [path for path in others if not folders.is_same_file(path, best)]
        if others and rank(others[0]) == rank(best):
            raise ValueError(
                f"{name} could be any of {examples([best, *others])}. "
                "Give a root that holds only one of them, or move the others."
            )
        if others:
            self.doubles.append(f"{best}, not {others[0]}")
        return best


def _key(name: str) -> str:
    """Remove a name's suffixes. There may be two, as a cache keeps ``a.avi`` as ``a.avi.mp4``."""
    name = unicodedata.normalize("NFC", name)
    while name.lower().endswith(MEDIA_SUFFIXES):
        name = name[: name.rindex(".")]
    return name


def _by_key(paths: Iterable[str]) -> Listing:
    listing: Listing = {}
    for path in paths:
        listing.setdefault(_key(os.path.basename(path)), []).append(path)
    return listing


def _same_name(name: str, paths: list[str]) -> list[str]:
    """Return those of the paths that a name can mean. ``a.avi`` never means ``a.mkv``."""
    if exact := [path for path in paths if os.path.basename(path) == name]:
        return exact
    if not name.lower().endswith(MEDIA_SUFFIXES):
        return [path for path in paths if path.lower().endswith(VIDEO_SUFFIXES)]
    wanted = unicodedata.normalize("NFC", name).lower()
    names = {p: unicodedata.normalize("NFC", os.path.basename(p)).lower() for p in paths}
    same = [path for path in paths if names[path] == wanted]
    return same or [path for path in paths if names[path] == f"{wanted}.mp4"]


def _letters(folder: str) -> str:
    """Kinetics' class folders are spelled with and without spaces and brackets."""
    return re.sub(r"[ _'()]", "", os.path.normpath(folder))


def _walk(folder: str, depth: int, seen: set[str]) -> Iterator[str]:
    """Yield the videos down to ``depth`` folders below. ``seen`` keeps links from going round."""
    if (real := folders.real_path(folder)) in seen:
        return
    seen.add(real)
    videos, inner, stills = [], [], 0
    try:
        for entry in folders.scan(folder):
            if folders.is_stray(entry.name):
                continue
            if folders.is_folder(entry):
                inner.append(entry.path)
            elif entry.name.lower().endswith(VIDEO_SUFFIXES) and folders.is_file(entry):
                videos.append(entry.path)
            elif entry.name.lower().endswith(STILL_SUFFIXES):
                stills += 1
            if stills >= _FRAMES_IN_A_ROW and not (videos or inner) and depth < _SEARCH_DEPTH:
                return
    except (FileNotFoundError, PermissionError):  # Its videos are reported as missing.
        return
    yield from videos
    if depth > 0:
        for path in sorted(inner):
            yield from _walk(path, depth - 1, seen)

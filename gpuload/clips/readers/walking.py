"""Listing all the videos under a folder."""

from collections.abc import Iterator
from typing import NamedTuple

from gpuload.clips.suffixes import STILL_SUFFIXES, VIDEO_SUFFIXES
from gpuload.sources import folders
from gpuload.sources.folders import FolderEntry
from gpuload.sources.locations import AnyLocation

SEARCH_DEPTH = 5
_FRAMES_IN_A_ROW = 200
"""A folder that starts with this many stills and no video holds extracted frames."""


class Level(NamedTuple):
    videos: list[FolderEntry]
    inner: list[FolderEntry]


def look_into(folder: AnyLocation, *, is_root: bool) -> Level:
    """Return a folder's videos and folders. A folder of extracted frames is left early."""
    level, stills = Level([], []), 0
    for entry in folders.scan(folder):
        if folders.is_stray(entry.name):
            continue
        if folders.is_folder(entry):
            level.inner.append(entry)
        elif entry.name.lower().endswith(VIDEO_SUFFIXES) and folders.is_file(entry):
            level.videos.append(entry)
        elif entry.name.lower().endswith(STILL_SUFFIXES):
            stills += 1
        if stills >= _FRAMES_IN_A_ROW and not (level.videos or level.inner or is_root):
            break
    return level


def walk(folder: str, depth: int, seen: set[str]) -> Iterator[str]:
    """Yield local videos down to ``depth`` folders below. ``seen`` keeps links from going round."""
    if (real := folders.real_path(folder)) in seen:
        return
    seen.add(real)
    try:
        videos, inner = look_into(folder, is_root=depth == SEARCH_DEPTH)
    except (FileNotFoundError, PermissionError):  # Its videos are reported as missing.
        return
    yield from (str(entry.path) for entry in videos)
    if depth > 0:
        for path in sorted(str(entry.path) for entry in inner):
            yield from walk(path, depth - 1, seen)

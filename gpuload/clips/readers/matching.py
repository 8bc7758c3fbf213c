"""Which of the files in a listing a video's name means."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable

from gpuload._common.wording import examples
from gpuload.clips.suffixes import MEDIA_SUFFIXES, VIDEO_SUFFIXES

Listing = dict[str, list[str]]
"""The paths that have each :func:`name_key`."""


def name_key(name: str) -> str:
    """Remove a name's suffixes. There may be two, as a cache keeps ``a.avi`` as ``a.avi.mp4``."""
    name = unicodedata.normalize("NFC", name)
    while name.lower().endswith(MEDIA_SUFFIXES):
        name = name[: name.rindex(".")]
    return name


def by_key(paths: Iterable[str]) -> Listing:
    listing: Listing = {}
    for path in paths:
        listing.setdefault(name_key(os.path.basename(path)), []).append(path)
    return listing


def same_name(name: str, paths: list[str]) -> list[str]:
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


def choose(
    paths: list[str], usual: str, is_same: Callable[[str, str], bool], doubles: list[str]
) -> str:
    """Take the one where the dataset puts it, else the nearest, else that with its suffix.

    If there are others, ``doubles`` gains words that say which was taken.
    """
    if len(paths) == 1:
        return paths[0]
    folder, name = os.path.split(usual)

    def rank(path: str) -> tuple[bool, int, bool]:
        own_folder, own_name = os.path.split(path)
        elsewhere = _letters(own_folder) != _letters(folder)
        return elsewhere, path.count(os.sep), own_name.lower() != name.lower()

    best, *others = sorted(paths, key=lambda path: (rank(path), path))
    others = [path for path in others if not is_same(path, best)]
    if others and rank(others[0]) == rank(best):
        raise ValueError(
            f"{name} could be any of {examples([best, *others])}. "
            "Give a root that holds only one of them, or move the others."
        )
    if others:
        doubles.append(f"{best}, not {others[0]}")
    return best

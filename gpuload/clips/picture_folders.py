"""Telling, by names alone, the folders that hold a video's numbered pictures."""

import re
from collections.abc import Iterator

from gpuload.clips.suffixes import STILL_SUFFIXES
from gpuload.sources.folders import is_folder, is_stray, real_path, scan
from gpuload.sources.locations import Location

_DIGIT = re.compile(r"[0-9]")


def is_numbered_picture(name: str) -> bool:
    is_picture = name.lower().endswith(STILL_SUFFIXES) and not is_stray(name)
    return is_picture and bool(_DIGIT.search(name))


def any_picture(folder: Location) -> str | None:
    """Return the name of one numbered picture that lies directly in the folder, if any does."""
    return next((entry.name for entry in scan(folder) if is_numbered_picture(entry.name)), None)


def picture_folders(folder: Location, parents: list[str]) -> Iterator[Location]:
    """Yield this folder if it holds pictures, and else those under it that do, in order."""
    inner = []
    for entry in scan(folder):
        if is_numbered_picture(entry.name):  # The rest of a long listing is not needed.
            yield folder
            return
        if not is_stray(entry.name) and is_folder(entry):
            inner.append(entry.name)
    if (real := real_path(folder)) not in parents:  # Or else it is a link back up the tree.
        for name in sorted(inner):
            yield from picture_folders(folder / name, [*parents, real])

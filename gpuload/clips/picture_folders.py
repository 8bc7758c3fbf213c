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
    picture, inner = None, []
    for entry in scan(folder):
        if is_numbered_picture(entry.name):
            if picture:  # The rest of a long listing is not needed.
                yield folder
                return
            picture = entry.name
        elif not is_stray(entry.name) and is_folder(entry):
            inner.append(entry.name)
    if inner and (real := real_path(folder)) not in parents:  # Or else it is a link back up.
        for name in sorted(inner):
            for found in picture_folders(folder / name, [*parents, real]):
                if picture:  # It may be only a thumbnail, which would hide these videos.
                    raise both_hold_pictures(folder, picture, found)
                yield found
    if picture:
        yield folder


def both_hold_pictures(folder: Location, picture: str, inner: Location) -> ValueError:
    return ValueError(
        f"{folder} holds numbered pictures such as {picture}, and so does {inner}. Move its "
        "own away, or give it to a Clip if it is one video."
    )

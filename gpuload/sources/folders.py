"""What a folder holds, and where a path leads."""

import os
from collections.abc import Iterator
from pathlib import Path

AnyPath = str | os.PathLike[str]
FolderEntry = os.DirEntry[str]
"""It has a ``name`` and a ``path``, and knows its type without touching the file."""

_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information")


def scan(folder: AnyPath) -> Iterator[FolderEntry]:
    """Yield all of a folder's entries in no order, so that a huge folder can be left early."""
    with os.scandir(folder) as listing:
        yield from listing


def entries(folder: AnyPath) -> list[FolderEntry]:
    """Return a folder's entries in the order of their names, without stray ones."""
    wanted = (entry for entry in scan(folder) if not is_stray(entry.name))
    return sorted(wanted, key=lambda entry: entry.name)


def is_stray(name: str) -> bool:
    """True for what a system leaves in a folder, such as ``.DS_Store`` and ``._a.mp4``."""
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def is_folder(place: AnyPath) -> bool:
    """A link counts as what it leads to. One that is broken, or leads to itself, is no folder."""
    if isinstance(place, os.DirEntry) and not place.is_symlink():
        return place.is_dir()
    return os.path.isdir(place)


def is_file(place: AnyPath) -> bool:
    if isinstance(place, os.DirEntry) and not place.is_symlink():
        return place.is_file()
    return os.path.isfile(place)


def exists(path: AnyPath) -> bool:
    return os.path.exists(path)


def is_same_file(first: AnyPath, second: AnyPath) -> bool:
    return os.path.samefile(first, second)


def real_path(path: AnyPath) -> str:
    """Return the absolute path, with every link followed."""
    return os.path.realpath(path)


def is_inside(path: AnyPath, folder: AnyPath) -> bool:
    """Whether ``path`` really is ``folder`` or lies under it, whatever links lead there."""
    return Path(real_path(path)).is_relative_to(real_path(folder))


def plain_folder(folder: str) -> str:
    """Remove each ``..``, which after a link does not lead back to where it came from."""
    short = os.path.normpath(folder)
    if ".." not in folder or real_path(short) == real_path(folder):
        return short
    return real_path(folder)

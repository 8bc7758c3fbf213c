"""What a folder holds, and where a path leads."""

import os
import stat
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from gpuload._common.errors import StorageError
from gpuload.sources.archives import finding
from gpuload.sources.archives.formats import is_archive_name
from gpuload.sources.listed import ListedEntry
from gpuload.sources.locations import AnyLocation, Url
from gpuload.sources.remote.listings import remote_kind, scan_remote
from gpuload.sources.remote.names import identity, is_under
from gpuload.sources.retries import back_off, is_passing, retried

AnyPath = str | os.PathLike[str]
FolderEntry = os.DirEntry[str] | ListedEntry
"""It has a ``name`` and a ``path``, and knows its type without touching the file."""

_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information")


def scan(folder: AnyLocation) -> Iterator[FolderEntry]:
    """Yield all of a folder's entries in no order, so that a huge folder can be left early."""
    if inside := finding.find(folder, "entries"):
        yield from inside.entries()
        return
    if isinstance(folder, Url):
        yield from scan_remote(folder)
        return
    given: set[str] = set()  # A listing that fails part way can only be started again.
    for failures in count(1):
        try:
            with os.scandir(folder) as listing:
                for entry in listing:
                    if entry.name not in given:
                        given.add(entry.name)
                        yield entry
            return
        except OSError as error:
            if not is_passing(error):
                raise
            back_off(folder, error, failures)


def entries(folder: AnyLocation) -> list[FolderEntry]:
    """Return a folder's entries in the order of their names, without stray ones."""
    wanted = (entry for entry in scan(folder) if not is_stray(entry.name))
    return sorted(wanted, key=lambda entry: entry.name)


def is_stray(name: str) -> bool:
    """True for what a system leaves in a folder, such as ``.DS_Store`` and ``._a.mp4``."""
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def is_folder(place: AnyLocation | FolderEntry) -> bool:
    """A link counts as what it leads to. One that is broken, or leads to itself, is no folder.

    An archive is a folder, as well as a file, where a path names it, but not as a folder's entry.
    """
    kind = _kind_of(place)
    if kind == stat.S_IFREG and not isinstance(place, os.DirEntry | ListedEntry):
        return is_archive_name(place)
    return kind == stat.S_IFDIR


def is_file(place: AnyLocation | FolderEntry) -> bool:
    return _kind_of(place) == stat.S_IFREG


def exists(path: AnyLocation) -> bool:
    inside = finding.find(path, "kind")
    return inside.exists() if inside else _kind_outside_archives(path) is not None


def is_same_file(first: AnyLocation, second: AnyLocation) -> bool:
    if members := [found for path in (first, second) if (found := finding.find(path, "version"))]:
        return len(members) == 2 and members[0].version() == members[1].version()
    if isinstance(first, Url) or isinstance(second, Url):
        return real_path(first) == real_path(second)
    return os.path.samestat(retried(first, os.stat, first), retried(second, os.stat, second))


def real_path(path: AnyLocation) -> str:
    """Return the absolute path, with every link followed but those in an archive.

    For a URL it is only a key: it holds no secret, and is the same under a new signature.
    """
    if isinstance(path, Url):
        return identity(path)
    try:  # Unless it is strict, it takes a link that cannot be read just now for no link.
        return retried(path, lambda: os.path.realpath(path, strict=True))
    except StorageError:
        raise
    except OSError:
        return os.path.realpath(path)


def is_inside(path: AnyLocation, folder: AnyLocation) -> bool:
    """Whether ``path`` really is ``folder`` or lies under it, whatever links lead there."""
    if isinstance(path, Url) or isinstance(folder, Url):
        return isinstance(path, Url) and isinstance(folder, Url) and is_under(path, folder)
    return Path(real_path(path)).is_relative_to(real_path(folder))


def plain_folder(folder: str) -> str:
    """Remove each ``..``, which after a link does not lead back to where it came from."""
    short = os.path.normpath(folder)
    if ".." not in folder or real_path(short) == real_path(folder):
        return short
    return real_path(folder)


def _kind_of(place: AnyLocation | FolderEntry) -> int | None:
    if isinstance(place, ListedEntry):
        return place.kind
    inside = None if isinstance(place, os.DirEntry) else finding.find(place, "kind")
    return inside.kind() if inside else _kind_outside_archives(place)


def _kind_outside_archives(place: AnyLocation) -> int | None:
    """Return what a path leads to, as ``stat.S_IFMT`` gives it, or ``None`` if that is nothing.

    ``os.path`` would say "nothing" while the storage fails, too, and a video would be left out.
    """
    if isinstance(place, Url):
        return remote_kind(place)
    if isinstance(place, os.DirEntry):
        try:
            if place.is_file(follow_symlinks=False):
                return stat.S_IFREG
            if place.is_dir(follow_symlinks=False):
                return stat.S_IFDIR
        except OSError as error:  # Some file systems list no types, and had to be asked.
            if not is_passing(error):
                raise
    try:
        return stat.S_IFMT(retried(place, os.stat, place).st_mode)
    except StorageError:
        raise
    except (OSError, ValueError):
        return None

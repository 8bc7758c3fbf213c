"""What a remote folder holds."""

import logging
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial

from gpuload.sources.archives.formats import SUFFIX
from gpuload.sources.listed import ListedEntry
from gpuload.sources.locations import Location, Url
from gpuload.sources.remote.base import version_from
from gpuload.sources.remote.clients import client_for
from gpuload.sources.remote.failures import asked
from gpuload.sources.remote.objects import look
from gpuload.sources.remote.together import together
from gpuload.sources.versions import Version

_WORTH_A_PAGE = 32
"""A page of a thousand names costs about as much as asking after this many files."""

_log = logging.getLogger("gpuload")


def remote_kind(url: Url) -> int | None:
    """Return what a URL leads to, as ``stat.S_IFMT`` gives it, or ``None`` if that is nothing."""
    try:
        return stat.S_IFREG if look(url) else stat.S_IFDIR
    except FileNotFoundError:
        return None


def remote_version(url: Url) -> Version:
    return look(url) or version_of_listing(scan_remote(url))


def version_of_listing(entries: Iterable[ListedEntry]) -> Version:
    """A remote folder has no time of its own, so a digest of what it holds stands in for one."""
    lines = sorted(f"{entry.name!a} {entry.version and entry.version[:2]}" for entry in entries)
    return version_from(0, "\n".join(["folder", *lines]))


def scan_remote(folder: Url) -> Iterator[ListedEntry]:
    is_empty = True
    for page in _pages(folder):
        for entry in page:
            if entry.name:
                is_empty = False
                yield entry
            elif entry.kind == stat.S_IFDIR:  # Or else it is the folder's own marker.
                note = "gpuload does not list what lies under %s//. Rename it without the //."
                _log.warning(note, f"{folder}".rstrip("/"))
    if is_empty and look(folder):  # In a bucket, only this tells that the folder is missing.
        raise NotADirectoryError(f"{folder} is not a folder.")


def listed_versions(paths: Iterable[Location]) -> dict[Location, Version]:
    """Return the versions of those files for which a fresh listing saves many requests.

    The others are left to ``version_of``, as are archives' members, and all whose folder may not
    be listed.
    """
    by_folder: dict[Url, dict[str, Url]] = {}
    for path in paths:
        if isinstance(path, Url) and path.is_listed_by_parent:
            by_folder.setdefault(path.parent, {})[path.name] = path
    tasks = {
        folder: partial(_versions_in, folder, wanted)
        for folder, wanted in by_folder.items()
        if len(wanted) >= _WORTH_A_PAGE
        and not SUFFIX.search(folder.key)
        and client_for(folder).lists_versions
    }
    found = together(next(iter(tasks)), list(tasks.values())) if tasks else []
    return {path: version for versions in found for path, version in versions.items()}


def _versions_in(folder: Url, wanted: dict[str, Url]) -> dict[Location, Version]:
    found: dict[Location, Version] = {}
    with suppress(OSError):
        for pages, page in enumerate(_pages(folder, after=min(wanted)[:-1]), 1):
            found |= {wanted[e.name]: e.version for e in page if e.version and e.name in wanted}
            if len(found) == len(wanted) or len(found) < pages * _WORTH_A_PAGE:
                break
    return found


def _pages(folder: Url, after: str = "") -> Iterator[list[ListedEntry]]:
    client, token = client_for(folder), None
    while True:
        entries, token = asked(folder, partial(client.page, folder, token, after))
        yield entries
        if not token:
            return

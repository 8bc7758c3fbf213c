"""Any other storage that fsspec knows, through the calls that all its file systems have."""

import errno
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from gpuload.sources.locations import Url
from gpuload.sources.remote.base import Client, Page, Reply, child, version_from
from gpuload.sources.remote.failures import Failure
from gpuload.sources.versions import Version

_TAGS = (
    *("etag", "generation", "md5", "sha", "mtime", "last_modified", "lastmodified", "modify"),
    *("modified", "modificationtime", "created"),
)
"""The file systems have no common name for what changes with a file. The first of these serves."""
_MOST_CONNECTIONS = 8
"""Servers of SFTP and the like refuse many more."""


class FsspecClient(Client):
    def __init__(self, kind: Any, options: Mapping[str, Any]) -> None:
        self._kind, self._options = kind, dict(options) | {"skip_instance_cache": True}
        self._idle = [kind(**self._options)]
        self._room = threading.Semaphore(_MOST_CONNECTIONS)

    def read(self, url: Url, position: int, target: memoryview) -> Reply:
        """A read tells nothing of the file, so its version is asked for afterwards."""
        with self._system(url) as (system, path):
            try:
                data = system.cat_file(path, start=position, end=position + len(target))
            except IsADirectoryError:
                data = b""
        if (version := self.look(url)) is None:
            raise Failure(errno.EISDIR, "is a folder")
        if len(data) != (count := max(min(len(target), version.size - position), 0)):
            raise Failure(errno.EIO, f"the reply had {len(data):,} bytes in place of {count:,}")
        target[:count] = data
        return Reply(count, version)

    def look(self, url: Url) -> Version | None:
        with self._system(url) as (system, path):
            system.invalidate_cache()
            info = {name.lower(): value for name, value in system.info(path).items()}
        if info["type"] == "directory":
            return None
        tag = next((str(info[name]) for name in _TAGS if info.get(name)), "")
        return version_from(int(info["size"]), tag)

    def page(self, folder: Url, token: str | None, after: str) -> Page:
        with self._system(folder) as (system, path):
            system.invalidate_cache()
            entries = []
            for own in system.ls(path, detail=True):
                if own["name"].strip("/") != path.strip("/"):
                    name = own["name"].rstrip("/").rpartition("/")[2]
                    kind = system.info(own["name"])["type"] if own.get("islink") else own["type"]
                    entries.append(child(folder, name, is_folder=kind == "directory"))
        return Page(entries)

    @contextmanager
    def _system(self, url: Url) -> Iterator[tuple[Any, str]]:
        """One that is not asynchronous may hold a single connection, so a thread has it alone."""
        path = self._kind._strip_protocol(url.text)
        if self._kind.async_impl:
            yield self._idle[0], path
            return
        with self._room:
            try:
                system = self._idle.pop()
            except IndexError:
                system = self._kind(**self._options)
            try:
                yield system, path
            except FileNotFoundError:  # After any other error, its connection may be broken.
                self._idle.append(system)
                raise
            self._idle.append(system)

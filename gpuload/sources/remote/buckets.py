"""What object stores have in common. They have no folders, only names that start alike."""

import errno
from abc import abstractmethod

from gpuload.sources.locations import Url
from gpuload.sources.remote.base import Client
from gpuload.sources.remote.failures import Failure
from gpuload.sources.versions import Version


class BucketClient(Client):
    lists_versions = True

    @abstractmethod
    def _version(self, url: Url) -> Version: ...

    @abstractmethod
    def _has_children(self, url: Url) -> bool: ...

    def look(self, url: Url) -> Version | None:
        if url.key and not url.key.endswith("/"):
            try:
                return self._version(url)
            except Failure as failure:
                if failure.number != errno.ENOENT:
                    raise
        if self._has_children(url) or not url.key:
            return None
        raise FileNotFoundError


def prefix_of(folder: Url) -> str:
    key = folder.key.rstrip("/")
    return f"{key}/" if key else ""

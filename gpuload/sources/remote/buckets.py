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
        if not url.key or url.key.endswith("/"):
            if self._has_children(url) or not url.key:
                return None
            raise FileNotFoundError
        try:
            version = self._version(url)
        except Failure as failure:
            # A policy that allows only what lies under a prefix refuses the prefix's own name.
            if failure.number in (errno.ENOENT, errno.EACCES) and self._has_children(url):
                return None
            raise
        # Some tools mark a folder with an empty object.
        return version if version.size or not self._has_children(url) else None


def prefix_of(folder: Url) -> str:
    key = folder.key.rstrip("/")
    return f"{key}/" if key else ""

"""An entry of a folder that the system cannot list."""

from typing import NamedTuple

from gpuload.sources.locations import Url
from gpuload.sources.versions import Version


class ListedEntry(NamedTuple):
    name: str
    path: Url | str
    kind: int | None
    """As ``stat.S_IFMT`` gives it for what the entry leads to. A broken link has ``None``."""
    version: Version | None = None
    """What ``version_of`` would have said at the time, if the listing tells that."""

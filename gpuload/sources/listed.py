"""An entry of a folder that the system cannot list."""

from typing import NamedTuple

from gpuload.sources.locations import Location
from gpuload.sources.versions import Version


class ListedEntry(NamedTuple):
    name: str
    path: Location
    kind: int
    """As ``stat.S_IFMT`` gives it."""
    version: Version | None = None
    """What ``version_of`` would have said at the time, if the listing tells that."""

"""A file's contents, given in place of its path."""

from dataclasses import dataclass

from gpuload.sources.locations import Location, Url
from gpuload.sources.ranged_files import RangedFile
from gpuload.sources.versions import Version


@dataclass(frozen=True, slots=True, repr=False)
class InMemory(Url):
    """As a ``Url`` it cannot reach a local call. Its text is no name to store anything under."""

    data: bytes = b""

    @classmethod
    def of(cls, data: bytes) -> "InMemory":
        return cls(f"<{len(data):,} bytes>", data=data)

    def version(self) -> Version:
        return Version(len(self.data), 0, 0)


def is_remote(place: Location) -> bool:
    return isinstance(place, Url) and not isinstance(place, InMemory)


class MemoryFile(RangedFile):
    def __init__(self, place: InMemory) -> None:
        super().__init__(place)
        self._version, self._data = place.version(), memoryview(place.data)

    def version(self) -> Version:
        return self._version

    def _read_range(self, position: int, target: memoryview) -> int:
        piece = self._data[position : position + len(target)]
        target[: len(piece)] = piece
        return len(piece)

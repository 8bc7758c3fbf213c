"""The pack that ``gpuload index`` writes, which serves wherever its videos are moved.

It knows a file by its path under the root and its size. That is no proof, so each row also has a
digest of some of the file's bytes, which is compared before the index is used to read the file.
"""

from bisect import bisect_left
from collections.abc import Iterator
from functools import partial

from gpuload._common.errors import BadVideoError
from gpuload.index.packs.pack import Entry, Pack
from gpuload.index.packs.records import SpoiltError
from gpuload.index.packs.rows import Item, digest, key_of
from gpuload.index.types import VideoIndex
from gpuload.sources.files import open_source, version_of
from gpuload.sources.locations import Location
from gpuload.sources.ranged_files import RangedFile
from gpuload.sources.versions import Fingerprint

NAME = "gpuload-index.pack"
"""It is fixed, so that a web server need not list its folder."""

_PACKET_BYTES = 2 << 10
_MOST_HEADER_BYTES = 128 << 10


class Shipped:
    """Making one raises ``FileNotFoundError``, ``SpoiltError`` or ``OtherFormatError``."""

    def __init__(self, path: Location) -> None:
        self.version = version = version_of(path)
        self.pack = Pack(partial(_read, path, version.fingerprint), version.size)
        self.depths: list[int] = sorted(self.pack.notes["depths"], reverse=True)
        """The numbers of names in the files' paths under the root."""
        self._keys = self.pack.rows["key"].copy().data

    def find(self, steps: list[str], frame_rate: float | None, size: int) -> Entry | None:
        """The root is not known, so each ending of the path is tried, from the longest on."""
        for depth in self.depths:
            if entry := self._entry(shipped_key(steps[-depth:], frame_rate, size)):
                return entry
        return None

    def with_known_damage(self, item: Item) -> Item:
        """Return this pack's index in place of ``item``, if it knows more about the same file."""
        old = self._entry(item.row.key)
        is_same = old and (old.row.sample, old.row.frames) == (item.row.sample, item.row.frames)
        if old and is_same and old.row.revision > item.row.revision:
            return self.pack.item(old.row)
        return item

    def entries(self) -> Iterator[Entry]:
        """Yield all, in the order in which they lie."""
        return map(self.pack.entry, self.pack.rows["offset"].argsort().tolist())

    def _entry(self, key: int) -> Entry | None:
        """Files that share a key cannot be told apart, and so none of them is found."""
        place = bisect_left(self._keys, key)
        is_alone = self._keys[place : place + 2].tolist().count(key) == 1
        return self.pack.entry(place) if is_alone else None


def shipped_key(names: list[str], frame_rate: float | None, size: int) -> int:
    """The size of a folder of pictures depends on where it is, and so does not count."""
    return key_of(f"{'/'.join(names)}\0{0 if frame_rate else size}", frame_rate)


def sample_of(index: VideoIndex) -> int:
    """Digest what lies before and after the packets, and the start of three of them.

    That holds an MP4's tables and settings, from which its index was made.
    """
    size, count = index.fingerprint[0], len(index.sizes)
    first, middle, last = (int(index.positions[n]) for n in (0, count // 2, count - 1))
    if not 0 <= first <= middle <= last < size:
        first, middle, last = 0, size // 2, max(size - _PACKET_BYTES, 0)
    end = min(last + int(index.sizes[count - 1]), size)
    spans = [
        *_ends_of(0, min(first + _PACKET_BYTES, size)),
        (middle, min(middle + _PACKET_BYTES, size)),
        *_ends_of(max(end - _PACKET_BYTES, 0), size),
    ]
    pieces = [(start, memoryview(bytearray(stop - start))) for start, stop in spans]
    with open_source(index.path, index.fingerprint) as file:
        if isinstance(file, RangedFile):
            file.read_ranges(pieces)
        else:
            for piece in pieces:
                file.read_into(*piece)
    return digest(b"".join(data for _, data in pieces))


def _ends_of(start: int, stop: int) -> list[tuple[int, int]]:
    """The tables of a long video take megabytes, of which both ends must do."""
    if stop - start <= _MOST_HEADER_BYTES:
        return [(start, stop)]
    half = _MOST_HEADER_BYTES // 2
    return [(start, start + half), (stop - half, stop)]


def _read(path: Location, fingerprint: Fingerprint, position: int, count: int) -> bytes:
    try:
        with open_source(path, fingerprint) as file:
            return file.read_at(position, count)
    except (BadVideoError, FileNotFoundError) as error:  # It has been replaced or removed.
        raise SpoiltError from error

"""A folder of packs that any number of processes read and add to, on any file system.

A pack gets its name, which is random, only once it is whole. So writers never meet, and all that a
reader can suffer is that a pack has been merged into another, which a new listing then shows.
"""

import os
import threading
import time
import uuid
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from gpuload._common.atomic import replacing
from gpuload._common.watch import Step
from gpuload.index import storage
from gpuload.index.packs import pack as packs
from gpuload.index.packs.pack import Entry, OtherFormatError, Pack, write_pack
from gpuload.index.packs.records import SpoiltError
from gpuload.index.packs.rows import ALIAS, Item
from gpuload.sources.versions import Version

_LISTINGS = 3
_NOTE_USE_AFTER_S = 24 * 3600


class Tables:
    """The keys of several packs, in one sorted list. It is replaced, and never changed."""

    def __init__(self, by_name: Mapping[str, Pack]) -> None:
        self.by_name, self._packs = by_name, list(by_name.values())
        keys = np.concatenate([np.empty(0, np.int64), *(own.rows["key"] for own in self._packs)])
        order = keys.argsort(kind="stable")
        self.keys, self._places = keys[order], order.data
        self._keys = self.keys.data  # To search a memoryview for one key is faster than NumPy.
        self._ends = np.cumsum([len(own.rows) for own in self._packs]).tolist()
        aliases = np.concatenate([np.empty(0, ALIAS), *(own.aliases for own in self._packs)])
        aliases = aliases[aliases["name"].argsort(kind="stable")]
        self._names, self._targets = aliases["name"].copy().data, aliases["key"].copy().data

    def entries(self, key: int) -> list[Entry]:
        found, place = [], bisect_left(self._keys, key)
        while place < len(self._keys) and self._keys[place] == key:
            row = self._places[place]
            number = bisect_left(self._ends, row + 1)
            found.append(self._packs[number].entry(row - self._ends[number]))  # From its end.
            place += 1
        return found

    def targets(self, name: int) -> list[int]:
        """Return the keys of the real paths that a path with links has led to."""
        first = bisect_left(self._names, name)
        return self._targets[first : bisect_left(self._names, name + 1, first)].tolist()


class Shelf:
    """Threads may share it. It sees what other processes have added only when it is refreshed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.tables = Tables({})
        self.spoilt: set[str] = set()
        """The packs whose tables are damaged."""
        self.used: set[Pack] = set()
        # Each format has its own names, so releases that differ leave each other's packs alone.
        self._suffix = f".{packs.FORMAT_VERSION}.{storage.FORMAT_VERSION}.pack"
        self._lock = threading.Lock()

    def find(self, key: int, version: Version) -> Entry | None:
        tables = self.tables
        if not (fitting := [own for own in tables.entries(key) if own.row[1:4] == version]):
            linked = (own for target in tables.targets(key) for own in tables.entries(target))
            if not (fitting := [own for own in linked if own.row.version == version]):
                return None
        best = fitting[0] if len(fitting) == 1 else max(fitting, key=lambda own: own.row.rank)
        self.used.add(best.pack)
        return best

    def refresh(self) -> None:
        """A folder or a pack that cannot be read counts as empty."""
        for _ in range(_LISTINGS):
            before = self.tables
            names = [name for name in self._names() if name not in self.spoilt]
            opened = {name: before.by_name.get(name) or self._open(name) for name in names}
            by_name = {name: pack for name, pack in opened.items() if pack}
            tables = before if by_name.keys() == before.by_name.keys() else Tables(by_name)
            with self._lock:
                if self.tables is not before:  # Another thread may have seen more.
                    continue
                self.tables = tables
                self.used &= set(by_name.values())
            if self.spoilt.issuperset(opened.keys() - by_name.keys()):
                return

    def add(self, items: Iterable[Item], aliases: Mapping[int, int], *, sync: bool) -> None:
        """Write a pack, or raise ``OSError``.

        Without ``sync`` a power cut may spoil it, which its checksums will show.
        """
        target = self.folder / f"{uuid.uuid4().hex}{self._suffix}"
        with Step("writing", target), replacing(target, sync=sync) as partial_path:
            write_pack(partial_path, items, aliases)

    def idle_s(self, name: str) -> float:
        """Return for how long no process has used a pack, to within a day."""
        with Step("reading", self.folder / name), suppress(OSError):
            return time.time() - (self.folder / name).stat().st_mtime
        return 0

    def note_use(self) -> None:
        for name, pack in self.tables.by_name.items():
            if pack in self.used and self.idle_s(name) > _NOTE_USE_AFTER_S:
                with Step("writing", self.folder / name), suppress(OSError):
                    os.utime(self.folder / name)

    def _names(self) -> list[str]:
        with Step("reading", self.folder), suppress(OSError):
            return sorted(name for name in os.listdir(self.folder) if name.endswith(self._suffix))
        return []

    def _open(self, name: str) -> Pack | None:
        path = self.folder / name
        try:
            with Step("reading", path), path.open("rb", buffering=0) as file:
                size = file.seek(0, os.SEEK_END)
            return Pack(partial(_read, path), size)
        except (SpoiltError, OtherFormatError) as error:
            if not isinstance(error.__cause__, OSError):
                self.spoilt.add(name)
        except OSError:
            pass
        return None


def _read(path: Path, position: int, count: int) -> bytes:
    """No file is held open, as a network file system would not keep one that is removed."""
    try:
        with Step("reading", path), path.open("rb", buffering=0) as file:
            file.seek(position)
            data = file.read(count)
            while len(data) < count and (more := file.read(count - len(data))):
                data += more
            return data
    except OSError as error:
        raise SpoiltError from error

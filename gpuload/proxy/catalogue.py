"""The record of which source each proxy in a cache was made from, and how.

Format 1 is ``proxies.jsonl``: a line with ``format`` and ``format_version``, and then a
:class:`Record` or a :class:`Failure` to a line. Lines are only ever added, and the last for a proxy
or a source holds. A line that a kill or a full disk cut short is passed over, and so is a key or a
kind of line that is not known, so that more can be added within this format.
"""

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from gpuload._common import checks
from gpuload._common.atomic import write_atomically
from gpuload._common.messages import Message
from gpuload.proxy.faults import reader_version
from gpuload.sources.files import open_source, version_of
from gpuload.sources.folders import exists

FORMAT_VERSION = 1
NAME = "proxies.jsonl"

_FORMAT = "gpuload-proxies"
_END_BYTES = 1 << 16


class Stamp(NamedTuple):
    """What tells that a source has changed, without reading all of it."""

    size: int
    modified_ns: int
    changed_ns: int
    ends: str
    """A digest of its first and last bytes."""

    @classmethod
    def of(cls, path: Path, known: "Stamp | None" = None) -> "Stamp":
        version = version_of(path)
        if known and known[:3] == version:
            return known
        with open_source(path) as file:
            ends = [file.read_at(at, _END_BYTES) for at in (0, max(version.size - _END_BYTES, 0))]
        return cls(*version, hashlib.sha256(b"".join(ends)).hexdigest()[:32])

    @property
    def content(self) -> tuple[int, int, str]:
        """The part that a move, a new owner or ``cp -p`` leaves as it was."""
        return self.size, self.modified_ns, self.ends


class Record(NamedTuple):
    proxy: str
    """This path is relative to the cache, and the source's is absolute."""
    source: str
    stamp: Stamp
    short_side: int
    fps: float
    proxy_bytes: int | None
    """``None`` while the name is only claimed."""
    index_format: int = 1
    """That of the index which the proxy was made from, or was last found to agree with."""

    @property
    def made_with(self) -> Message:
        template = "made with {short_side=} and {fps=:g}"
        return Message(template, short_side=self.short_side, fps=self.fps)


class Failure(NamedTuple):
    """A source that is itself to blame for having no proxy, and how it was tried."""

    source: str
    stamp: Stamp
    short_side: int
    fps: float
    reader: str
    reason: str

    @classmethod
    def of(cls, wanted: Record, reason: str) -> "Failure":
        source, stamp = wanted.source, wanted.stamp
        return cls(source, stamp, wanted.short_side, wanted.fps, reader_version(), reason)

    def holds_for(self, wanted: Record) -> bool:
        """The whole stamp counts, as a good copy put back with ``cp -p`` differs in no more."""
        return self == self.of(wanted, self.reason)


def _from_line(line: bytes) -> Record | Failure:
    fields: dict[str, Any] = json.loads(line)
    fields["stamp"] = Stamp(*(fields["stamp"][name] for name in Stamp._fields))
    kind = Record if "proxy" in fields else Failure
    return kind(**{name: fields[name] for name in kind._fields if name in fields})


def _to_line(entry: Record | Failure) -> str:
    return json.dumps(entry._asdict() | {"stamp": entry.stamp._asdict()})


class Catalogue:
    """Add to it only with the cache's lock held, and from one thread."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._path = directory / NAME
        self.by_source: dict[str, Record] = {}
        self.failures: dict[str, Failure] = {}
        self._by_proxy: dict[str, Record] = {}
        self._by_content: dict[tuple[object, ...], Record] = {}
        self.exists = self._path.is_file()
        if self.exists:
            head, *lines = self._path.read_bytes().splitlines() or [b""]
            self._check(head)
            for line in lines:
                with suppress(ValueError, TypeError, KeyError):
                    self._remember(_from_line(line))

    def moved(self, source: str, stamp: Stamp) -> Record | None:
        """Return the record of this very file from when it lay elsewhere."""
        record = self._by_content.get((os.path.basename(source), *stamp.content))
        return record if record and self.by_source.get(record.source) == record else None

    def is_whole(self, record: Record) -> bool:
        with suppress(OSError):
            return (self._directory / record.proxy).stat().st_size == record.proxy_bytes
        return False

    def new_names(self, sources: Collection[str], beside: Collection[str]) -> dict[str, str]:
        """Mirror the sources' folders, from the one that holds them, those ``beside`` them in
        their set, and the cache's other sources.
        """
        root = _common_folder([*beside, *filter(exists, self.by_source)])
        taken, names = set(self._by_proxy), {}
        for source in sources:
            name = first = _mirrored(source, root)
            number = 1
            while name.casefold() in taken:
                number += 1
                name = f"{number}/{first}"
            if os.path.lexists(self._directory / name):
                raise FileExistsError(
                    f"{self._directory / name} is not a proxy of this cache, and would be "
                    "overwritten. Move it away, or cache to another folder."
                )
            taken.add(name.casefold())
            names[source] = name
        return names

    def namesakes(self, sources: Iterable[str], beside: Collection[str]) -> Iterator[Record]:
        """Yield other videos' proxies that are named as these would be in a cache of their own."""
        root = _common_folder(beside)
        for source in sources:
            record = self._by_proxy.get(_mirrored(source, root).casefold())
            if record and record.source != source:
                yield record

    def add(self, entries: Collection[Record | Failure]) -> None:
        if not self.exists:
            head = {"format": _FORMAT, "format_version": FORMAT_VERSION}
            write_atomically(self._path, json.dumps(head).encode())
            self.exists = True
        with self._path.open("a") as file:  # Each starts its own line, after one that is torn too.
            file.writelines("\n" + _to_line(entry) for entry in entries)
            file.flush()
            os.fsync(file.fileno())  # Or a power cut could leave proxies that have no record.
        for entry in entries:
            self._remember(entry)

    def _remember(self, entry: Record | Failure) -> None:
        if isinstance(entry, Failure):
            self.failures[entry.source] = entry
        else:
            self._remember_proxy(entry)

    def _remember_proxy(self, record: Record) -> None:
        if record.proxy_bytes is not None:
            self.failures.pop(record.source, None)
        earlier = self._by_proxy.get(record.proxy.casefold())
        if earlier and self.by_source.get(earlier.source) == earlier:
            del self.by_source[earlier.source]
        self._by_proxy[record.proxy.casefold()] = self.by_source[record.source] = record
        self._by_content[os.path.basename(record.source), *record.stamp.content] = record

    def _check(self, line: bytes) -> None:
        version = None
        with suppress(ValueError, TypeError, KeyError):
            head = json.loads(line)
            version = int(head["format_version"]) if head["format"] == _FORMAT else None
        if version is None:
            raise ValueError(f"{self._path} is not a cache's record. Cache to another folder.")
        checks.not_newer(self._path, version, FORMAT_VERSION)


def _common_folder(sources: Iterable[str]) -> str:
    try:
        return os.path.commonpath(list({os.path.dirname(source) for source in sources}))
    except ValueError:  # They lie on several drives.
        return ""


def _mirrored(source: str, root: str) -> str:
    name = os.path.splitdrive(source[len(root) :])[1].replace(os.sep, "/").lstrip("/")
    return name if name.lower().endswith(".mp4") else f"{name}.mp4"

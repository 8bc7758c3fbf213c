"""The record of which source each proxy in a cache was made from, and how.

Format 1 is ``proxies.jsonl``: a line with ``format`` and ``format_version``, and then a
:class:`Record` or a :class:`Failure` to a line. Lines are only ever added, and the last for a proxy
or a source holds. A line that a kill or a full disk cut short is passed over, and so is a key or a
kind of line that is not known, so that more can be added within this format.
"""

import json
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from gpuload._common.checks import is_integer
from gpuload._common.messages import Message
from gpuload.index.types import Size
from gpuload.proxy.faults import reader_version
from gpuload.proxy.journals import Journals
from gpuload.proxy.names import common_folder, may_exist, mirrored
from gpuload.proxy.stamps import Stamp

_LEADS_OUT = re.compile(r"^/|(^|/)\.\.(/|$)")


class Record(NamedTuple):
    proxy: str
    """This path is relative to the cache."""
    source: str
    """It is as ``source_names`` gives it."""
    stamp: Stamp
    short_side: int
    fps: float
    proxy_bytes: int | None
    """``None`` while the name is only claimed."""
    index_format: int = 1
    """That of the index which the proxy was made from, or was last found to agree with."""
    source_size: Size | tuple[()] | None = None
    """That of the upright original. It is ``None`` until looked for, and empty if unknown."""

    @property
    def settings(self) -> tuple[int, float]:
        return self.short_side, self.fps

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
        if not wanted.stamp.ends:
            wanted = wanted._replace(stamp=wanted.stamp._replace(ends=self.stamp.ends))
        return self == self.of(wanted, self.reason)


def _from_line(line: bytes) -> Record | Failure:
    fields: dict[str, Any] = json.loads(line)
    stamp = fields["stamp"]
    pictures = tuple(stamp["pictures"]) if "pictures" in stamp else ()
    fields["stamp"] = Stamp._make([*(stamp[name] for name in Stamp._fields[:-1]), pictures])
    if _LEADS_OUT.search(fields.get("proxy", "")):
        raise ValueError("A cache may have come from anyone.")
    size = fields.pop("source_size", None)
    is_size = isinstance(size, list) and len(size) in (0, 2)
    if is_size and all(is_integer(side) and side > 0 for side in size):
        fields["source_size"] = tuple(size)
    kind = Record if "proxy" in fields else Failure
    return kind(**{name: fields[name] for name in kind._fields if name in fields})


def _to_line(entry: Record | Failure) -> bytes:
    stamp = {name: value for name, value in entry.stamp._asdict().items() if value != ()}
    return json.dumps(entry._asdict() | {"stamp": stamp}).encode()


class Catalogue:
    """Any thread may ``note`` an entry. The rest is for one thread."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._journals = Journals(directory)
        self.by_source: dict[str, Record] = {}
        self.failures: dict[str, Failure] = {}
        self._by_proxy: dict[str, Record] = {}
        self._by_file_name: dict[str, dict[object, Record]] = {}
        self.refresh()

    def refresh(self) -> bool:
        """Take in what any process has added, and return whether there was anything."""
        is_anew, lines = self._journals.read_on()
        if is_anew:
            self.by_source, self.failures, self._by_proxy, self._by_file_name = {}, {}, {}, {}
        for line in filter(None, lines):
            with suppress(ValueError, TypeError, KeyError):
                self._remember(_from_line(line))
        return is_anew or bool(lines)

    def note(self, entry: Record | Failure) -> None:
        """Add to this process's journal, where every process finds it when it refreshes."""
        self._journals.append(_to_line(entry))

    def has_journals(self) -> bool:
        return self._journals.exist()

    def write(self, records: Iterable[Record] = ()) -> None:
        """Add the journals, and these, to the catalogue's own file. The caller has the turn."""
        self._journals.merge(map(_to_line, records))

    def may_know(self, source: str) -> bool:
        """Whether there is any stamp to compare this source's with."""
        return source in self.failures or os.path.basename(source) in self._by_file_name

    def moved(self, source: str, stamp: Stamp) -> Record | None:
        """Return the record of this very file from when it lay elsewhere."""
        record = self._by_file_name.get(os.path.basename(source), {}).get(stamp.content)
        return record if record and self.by_source.get(record.source) == record else None

    def is_whole(self, record: Record) -> bool:
        if record.proxy_bytes is not None:
            with suppress(OSError):
                return os.stat(f"{self.directory}/{record.proxy}").st_size == record.proxy_bytes
        return False

    def new_names(self, sources: Collection[str], beside: Collection[str]) -> dict[str, str]:
        """Mirror the sources' folders, from the one that holds them, those ``beside`` them in
        their set, and the cache's other sources.
        """
        others = (source for source in self.by_source if source not in beside)
        root = common_folder([*beside, *filter(may_exist, others)])
        files, names, tried = set(self._by_proxy), {}, Counter[str]()
        folders = {folder for name in files for folder in _folders_of(name)}
        for source in sources:
            name = first = mirrored(source, root)
            while (key := name.casefold()) in files or key in folders or files & _folders_of(key):
                tried[first] += 1
                name = f"{tried[first] + 1}/{first}"
            if os.path.lexists(self.directory / name):
                raise FileExistsError(
                    f"{self.directory / name} is not a proxy of this cache, and would be "
                    "overwritten. Move it away, or cache to another folder."
                )
            files.add(key)
            folders |= _folders_of(key)
            names[source] = name
        return names

    def namesakes(self, sources: Iterable[str], beside: Collection[str]) -> Iterator[Record]:
        """Yield other videos' proxies that are named as these would be in a cache of their own."""
        root = common_folder(beside)
        for source in sources:
            record = self._by_proxy.get(mirrored(source, root).casefold())
            if record and record.source != source:
                yield record

    def _remember(self, entry: Record | Failure) -> None:
        if isinstance(entry, Failure):
            self.failures[entry.source] = entry
        else:
            self._remember_proxy(entry)

    def _remember_proxy(self, record: Record) -> None:
        earlier = self._by_proxy.get(record.proxy.casefold())
        if earlier and self.by_source.get(earlier.source) == earlier:
            del self.by_source[earlier.source]
        self._by_proxy[record.proxy.casefold()] = self.by_source[record.source] = record
        if record.proxy_bytes is not None:
            self.failures.pop(record.source, None)
        if record.stamp.ends:
            namesakes = self._by_file_name.setdefault(os.path.basename(record.source), {})
            namesakes[record.stamp.content] = record


def _folders_of(name: str) -> set[str]:
    """In a bucket or an archive, one name may be both a file's and a folder's. Here it cannot."""
    return set(map(str, PurePosixPath(name).parents))

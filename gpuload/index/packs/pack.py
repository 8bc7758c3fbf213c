"""One file of many indexes.

It has ``_HEAD``, the records one after another, and a table: a ``ROW`` for each record in the
order of their keys, each ``ALIAS``, and lines of JSON. The first line holds notes about the pack,
and each other is a kind of file. The head's CRC-32 covers the table, and is checked at opening.
"""

import json
import struct
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuload._common.watch import Step
from gpuload.index import storage
from gpuload.index.packs import records
from gpuload.index.packs.records import Read, Record, SpoiltError, require_checksum
from gpuload.index.packs.rows import ALIAS, ROW, Item, Row, parse_kind
from gpuload.index.summary import Summary, Traits
from gpuload.index.types import VideoIndex
from gpuload.sources.locations import Location

FORMAT_VERSION = 1

_MAGIC = b"gpuloadP"
_HEAD = struct.Struct("<8s2I4QI")
"""The magic; the versions of the pack and of its indexes; the table's position, its length and
its numbers of rows and aliases; and its checksum."""


class OtherFormatError(Exception):
    """The pack was written by another release."""


class Pack:
    """Making one reads its table. ``read`` gives bytes of the file, or raises ``SpoiltError``."""

    def __init__(self, read: Read, size: int) -> None:
        self._read, self.size = read, size
        head = read(0, _HEAD.size).ljust(_HEAD.size)
        magic, own, of_indexes, start, length, rows, aliases, checksum = _HEAD.unpack(head)
        if magic == _MAGIC and (own, of_indexes) != (FORMAT_VERSION, storage.FORMAT_VERSION):
            raise OtherFormatError(
                f"it has format {own}.{of_indexes}, and this gpuload reads "
                f"{FORMAT_VERSION}.{storage.FORMAT_VERSION}"
            )
        if magic != _MAGIC or start + length != size:
            raise SpoiltError
        table = read(start, length)
        if zlib.crc32(table, zlib.crc32(head[:-4])) != checksum:
            raise SpoiltError
        self.rows = np.frombuffer(table, ROW, rows)
        self.aliases = np.frombuffer(table, ALIAS, aliases, self.rows.nbytes)
        notes, *self._lines = table[self.rows.nbytes + self.aliases.nbytes :].split(b"\n")
        self.notes: dict[str, Any] = json.loads(notes)
        self._kinds: dict[int, tuple[Traits, str | None]] = {}

    def entry(self, number: int) -> "Entry":
        return Entry(self, Row._make(self.rows.item(number)))

    def kind(self, number: int) -> tuple[Traits, str | None]:
        if (kind := self._kinds.get(number)) is None:
            kind = self._kinds[number] = parse_kind(self._lines[number])
        return kind

    def item(self, row: Row) -> Item:
        """Read a record to copy it. It is not checked, as its checksum goes with it."""
        return Item(row, self._lines[row.kind], self.read(row, 0, row.length))

    def read(self, row: Row, position: int, count: int) -> bytes:
        if len(data := self._read(row.offset + position, count)) < count:
            raise SpoiltError
        return data


class Entry(NamedTuple):
    """One index in a pack. Reading it raises ``SpoiltError`` if it is not as it was written."""

    pack: Pack
    row: Row

    @property
    def summary(self) -> Summary:
        row = self.row
        kind = self.pack.kind(row.kind)
        return Summary(*kind, row.frames, row.duration_s, row.frame_s, row.jitter_s)

    @property
    def read(self) -> Read:
        return partial(self.pack.read, self.row)

    def page_table(self) -> bytes:
        row = self.row
        data = self.read(row.paged_bytes, row.length - row.paged_bytes)
        return require_checksum(data, row.checksum)

    def whole_index(self, path: Location, fingerprint: tuple[int, int]) -> VideoIndex:
        row = self.row
        record = Record(self.read(0, row.length), row.paged_bytes, row.checksum)
        index = records.decode(record, path)
        if index.fingerprint == fingerprint:
            return index
        return replace(index, fingerprint=fingerprint)


def write_pack(
    path: Path,
    items: Iterable[Item],
    aliases: Mapping[int, int] | None = None,
    notes: Mapping[str, Any] | None = None,
) -> None:
    """The items are taken one at a time, so a pack may be larger than the memory."""
    rows = bytearray()
    kinds: dict[bytes, int] = {}
    with path.open("wb") as file:
        offset = file.write(bytes(_HEAD.size))
        for row, kind, record in items:
            placed = row._replace(offset=offset, kind=kinds.setdefault(kind, len(kinds)))
            rows += np.array(placed, ROW).tobytes()
            with Step("writing", path):
                offset += file.write(record)
        unsorted, links = np.frombuffer(rows, ROW), np.array([*(aliases or {}).items()], ALIAS)
        lines = b"\n".join([json.dumps(notes or {}).encode(), *kinds])
        table = b"".join([unsorted[unsorted["key"].argsort()].tobytes(), links.tobytes(), lines])
        counts = offset, len(table), len(unsorted), len(links)
        head = _HEAD.pack(_MAGIC, FORMAT_VERSION, storage.FORMAT_VERSION, *counts, 0)[:-4]
        with Step("writing", path):
            file.write(table)
            file.seek(0)
            file.write(head + zlib.crc32(table, zlib.crc32(head)).to_bytes(4, "little"))

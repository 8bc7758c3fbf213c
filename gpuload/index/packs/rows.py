"""What a pack's table says about one index, which is all that a loader's start reads."""

import hashlib
import json
import time
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpuload.index import storage
from gpuload.index.packs import records
from gpuload.index.summary import Summary, Traits
from gpuload.index.types import VideoIndex
from gpuload.sources.versions import Version


class Row(NamedTuple):
    key: int
    size: int
    modified_ns: int
    changed_ns: int
    revision: int
    """How often the index has learnt more about this version of its file, such as its damage."""
    written_ns: int
    sample: int
    """In a shipped pack, a digest of some of the file's bytes."""
    offset: int
    length: int
    paged_bytes: int
    checksum: int
    kind: int
    """Which of the pack's lines holds the summary's traits and damage."""
    frames: int
    duration_s: float
    frame_s: float
    jitter_s: float

    @property
    def version(self) -> Version:
        return Version(self.size, self.modified_ns, self.changed_ns)

    @property
    def rank(self) -> tuple[int, int]:
        """Of two rows for one version of a file, the higher is used."""
        return self.revision, self.written_ns


ROW = np.dtype([(name, "<f8" if name.endswith("_s") else "<i8") for name in Row._fields])
ALIAS = np.dtype([("name", "<i8"), ("key", "<i8")])
"""It leads from the key of a path with links in it to the key of the real path."""


class Item(NamedTuple):
    """An index that is ready for a pack, which will set its row's ``offset`` and ``kind``."""

    row: Row
    kind: bytes
    record: bytes

    @classmethod
    def of(
        cls, key: int, index: VideoIndex, summary: Summary, changed_ns: int, revision: int = 0
    ) -> "Item":
        record, paged_bytes, checksum = records.encode(index)
        row = Row(
            key,
            *index.fingerprint,
            changed_ns,
            revision,
            time.time_ns(),
            sample=0,
            offset=0,
            length=len(record),
            paged_bytes=paged_bytes,
            checksum=checksum,
            kind=0,
            frames=summary.frames,
            duration_s=summary.duration_s,
            frame_s=summary.frame_s,
            jitter_s=summary.jitter_s,
        )
        stream, *others = summary.traits
        kind = json.dumps([summary.damage, storage.stream_fields(stream), *others])
        return cls(row, kind.encode(), record)


@lru_cache(maxsize=4096)  # Kinds that are the same object are quicker to compare.
def parse_kind(line: bytes) -> tuple[Traits, str | None]:
    damage, stream, *others = json.loads(line)
    return Traits(storage.stream_from(stream), *others), damage


def key_of(name: str, frame_rate: float | None = None) -> int:
    """Two names may share a key, however seldom, so a row must also fit the file's version."""
    text = name if frame_rate is None else f"{name}\0{frame_rate!r}"
    return digest(text.encode(errors="surrogatepass"))


def digest(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), signed=True)

"""Keeping a shelf to a few packs, and rid of the indexes that nobody will ask for again.

A pack is removed only after all that is wanted of it is safe in another. So two processes that
tidy at once, or one that is killed, can leave an index twice, but never lose it.
"""

import logging
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate

import numpy as np

from gpuload._common.watch import Step
from gpuload.index.packs.pack import Pack
from gpuload.index.packs.records import SpoiltError
from gpuload.index.packs.rows import Item, Row
from gpuload.index.packs.shelf import Shelf, Tables

_FULL_BYTES = 128 << 20
_MOST_SMALL_PACKS = 8
_EXPIRY_S = 90 * 24 * 3600

_log = logging.getLogger("gpuload")

_Outdated = dict[Pack, dict[int, int]]
"""For each pack, the keys of the rows that others have replaced, and their records' sizes."""


def is_crowded(shelf: Shelf) -> bool:
    return len(_small(shelf.tables)) > _MOST_SMALL_PACKS


def tidy(shelf: Shelf) -> None:
    """What cannot be written or removed is left as it is."""
    for name in shelf.spoilt.copy():
        if _remove(shelf, name):
            _log.warning(
                "gpuload has removed %s, which was damaged. Its indexes are built again, but any "
                "damage that `gpuload inspect --decode` recorded in them must be found again.",
                shelf.folder / name,
            )
    for name, pack in shelf.tables.by_name.items():
        is_wanted = pack in shelf.used or pack.rows["revision"].any()
        if not is_wanted and shelf.idle_s(name) > _EXPIRY_S:
            _remove(shelf, name)
    shelf.refresh()
    tables = shelf.tables
    outdated = _outdated(tables)
    wasteful = [
        name
        for name, pack in tables.by_name.items()
        if 2 * len(outdated.get(pack, ())) >= len(pack.rows) > 0
        or 2 * sum(outdated.get(pack, {}).values()) > pack.size
    ]
    with suppress(OSError, SpoiltError):
        for name in wasteful:
            _merge(shelf, {name: tables.by_name[name]}, outdated)
        shelf.refresh()
        if is_crowded(shelf):
            _merge(shelf, _worth_merging(shelf.tables), outdated)
    shelf.refresh()


def _small(tables: Tables) -> list[tuple[str, Pack]]:
    small = [(name, pack) for name, pack in tables.by_name.items() if pack.size < _FULL_BYTES]
    return sorted(small, key=lambda pair: pair[1].size)


def _worth_merging(tables: Tables) -> dict[str, Pack]:
    """Take the smallest packs, up to the last that would at least double in size.

    So an index is copied only a few times, however many are added after it.
    """
    small = _small(tables)
    totals = list(accumulate(pack.size for _, pack in small))
    doubling = [n for n, (_, pack) in enumerate(small) if 2 * pack.size <= totals[n]]
    return dict(small[: max(doubling, default=1) + 1])


def _outdated(tables: Tables) -> _Outdated:
    """Of a file's rows, the best for its latest version stays, with any exact copies of it."""
    outdated: _Outdated = {}
    for key in np.unique(tables.keys[1:][tables.keys[1:] == tables.keys[:-1]]).tolist():
        entries = tables.entries(key)
        latest = max((row.written_ns, row.version) for _, row in entries)[1]
        best = max(row.rank for _, row in entries if row.version == latest)
        for pack, row in entries:
            if (row.version, row.rank) != (latest, best):
                outdated.setdefault(pack, {})[key] = row.length
    return outdated


def _merge(shelf: Shelf, packs: dict[str, Pack], outdated: _Outdated) -> None:
    def items() -> Iterator[Item]:
        copied = set()
        for pack in packs.values():
            for values in pack.rows[pack.rows["offset"].argsort()].tolist():
                row = Row._make(values)
                if row.key not in outdated.get(pack, ()) and (row.key, row.rank) not in copied:
                    copied.add((row.key, row.rank))
                    yield pack.item(row)

    links = np.concatenate([pack.aliases for pack in packs.values()])
    aliases = dict(links[np.isin(links["key"], shelf.tables.keys)].tolist() if len(links) else [])
    if aliases or any(len(own.rows) > len(outdated.get(own, ())) for own in packs.values()):
        shelf.add(items(), aliases, sync=True)
    for name in packs:
        _remove(shelf, name)


def _remove(shelf: Shelf, name: str) -> bool:
    with Step("writing", shelf.folder / name), suppress(OSError):
        (shelf.folder / name).unlink()
        return True
    return False

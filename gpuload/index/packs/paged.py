"""The index of a long video, whose arrays read only the pages that are asked for."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from cachetools import LRUCache
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, NDArray

from gpuload.index import storage
from gpuload.index.packs.pack import Entry
from gpuload.index.packs.records import PAGE, PAGE_BYTES, SpoiltError, require_checksum
from gpuload.index.types import VideoIndex
from gpuload.sources.locations import Location

_KEPT_PAGES = 1024


class PageMemory:
    """The latest pages of all of a store's long indexes."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pages: LRUCache[tuple[object, int], bytes] = LRUCache(_KEPT_PAGES)


def paged_index(
    entry: Entry,
    path: Location,
    fingerprint: tuple[int, int],
    memory: PageMemory,
    recover: Callable[[], VideoIndex],
) -> VideoIndex:
    """``recover`` gives the whole index from elsewhere, should a page be spoilt or gone."""
    pages = _Pages(entry, memory, recover)
    head = pages.read(0, storage.header_end(pages.read(0, storage.PREFIX_BYTES)))
    index, _ = storage.from_header(head, path, partial(PagedArray, pages))
    return replace(index, fingerprint=fingerprint)


class _Pages:
    def __init__(self, entry: Entry, memory: PageMemory, recover: Callable[[], VideoIndex]) -> None:
        self._entry, self._memory, self.recover = entry, memory, recover
        self._name = entry.row.key, entry.row.checksum
        self.table = np.frombuffer(entry.page_table(), PAGE)
        self.whole: VideoIndex | None = None

    def read(self, start: int, stop: int) -> bytes:
        numbers = range(start // PAGE_BYTES, -(-stop // PAGE_BYTES))
        with self._memory.lock:
            pages = {
                number: self._memory.pages.get((self._name, number), b"") for number in numbers
            }
        if missing := [number for number, page in pages.items() if not page]:
            pages |= self._fetch(range(missing[0], missing[-1] + 1))
        skipped = numbers.start * PAGE_BYTES
        return b"".join(pages.values())[start - skipped : stop - skipped]

    def _fetch(self, numbers: range) -> dict[int, bytes]:
        start = numbers.start * PAGE_BYTES
        stop = min(numbers.stop * PAGE_BYTES, self._entry.row.paged_bytes)
        data, pages = self._entry.read(start, stop - start), {}
        for number, place in zip(numbers, range(0, len(data), PAGE_BYTES), strict=True):
            page = data[place : place + PAGE_BYTES]
            pages[number] = require_checksum(page, self.table["checksum"][number])
        with self._memory.lock:
            self._memory.pages.update({(self._name, n): page for n, page in pages.items()})
        return pages


class PagedArray(NDArrayOperatorsMixin):
    """It stands in for an array of one dimension, and always gives the same answers.

    Indexing, ``take`` and ``searchsorted`` read a few pages. Anything else reads them all.
    """

    def __init__(self, pages: _Pages, name: str, dtype: str, length: int, offset: int) -> None:
        self._pages, self._name, self._length, self._offset = pages, name, length, offset
        self.dtype = np.dtype(dtype)

    def __len__(self) -> int:
        return self._length

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._between(0, self._length), dtype)

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
        whole = (np.asarray(own) if isinstance(own, PagedArray) else own for own in inputs)
        return getattr(ufunc, method)(*whole, **options)

    def __iter__(self) -> Any:
        return iter(np.asarray(self))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int | np.integer):
            number = range(self._length)[key]
            return self._between(number, number + 1)[0]
        if isinstance(key, slice) and key.step is None:
            wanted = range(self._length)[key]
            return self._between(wanted.start, wanted.start + len(wanted))
        numbers = np.asarray(key)
        is_plain = numbers.dtype.kind == "i" and numbers.size
        if not (is_plain and numbers.min() >= 0 and numbers.max() < self._length):
            return np.asarray(self)[key]
        pages = (self._offset + numbers.astype(np.int64) * self.dtype.itemsize) // PAGE_BYTES
        values = np.empty(numbers.shape, self.dtype)
        for run in _runs(pages):
            own = numbers[run]
            first = int(own.min())
            values[run] = self._between(first, int(own.max()) + 1)[own - first]
        return values

    def take(self, numbers: ArrayLike, mode: Literal["clip"]) -> Any:
        return self[np.clip(numbers, 0, self._length - 1)]

    def searchsorted(
        self, values: ArrayLike, side: Literal["left", "right"] = "left", sorter: None = None
    ) -> Any:
        size, values = self.dtype.itemsize, np.asarray(values)
        if size != PAGE["start"].itemsize or not values.size:
            return np.asarray(self).searchsorted(values, side)
        first_page = self._offset // PAGE_BYTES + 1
        stop_page = -(-(self._offset + self._length * size) // PAGE_BYTES)
        starts = self._pages.table["start"][first_page:stop_page].view(self.dtype)
        pages = first_page - 1 + starts.searchsorted(values.ravel(), side)
        places = np.empty(values.size, np.intp)
        for run in _runs(pages):
            first = max((int(pages[run].min()) * PAGE_BYTES - self._offset) // size, 0)
            stop = ((int(pages[run].max()) + 1) * PAGE_BYTES - self._offset) // size
            near = self._between(first, min(stop, self._length))
            places[run] = first + near.searchsorted(values.ravel()[run], side)
        return places.reshape(values.shape)[()]

    def _between(self, first: int, stop: int) -> NDArray[Any]:
        pages, size = self._pages, self.dtype.itemsize
        if first == stop:
            return np.empty(0, self.dtype)
        if pages.whole is None:
            try:
                data = pages.read(self._offset + first * size, self._offset + stop * size)
                return np.frombuffer(data, self.dtype)
            except SpoiltError:
                pages.whole = pages.recover()
        whole: NDArray[Any] = getattr(pages.whole, self._name)
        return whole[first:stop]


def _runs(pages: NDArray[Any]) -> list[Any]:
    """Return what selects the elements in each run of adjacent pages, which is then one read."""
    if pages.max() - pages.min() <= 1:
        return [...]
    distinct = np.unique(pages)
    runs = np.split(distinct, np.flatnonzero(np.diff(distinct) > 1) + 1)
    return [(pages >= run[0]) & (pages <= run[-1]) for run in runs]

"""The index of a long video, whose arrays read only the pages that are asked for."""

import threading
from bisect import bisect_left, bisect_right
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, NDArray

from gpuload._common import small_arrays
from gpuload._common.small_arrays import Side
from gpuload.index import storage
from gpuload.index.packs.pack import Entry
from gpuload.index.packs.records import PAGE, PAGE_BYTES, SpoiltError, require_checksum
from gpuload.index.types import Integers, VideoIndex
from gpuload.sources.locations import Location

_KEPT_PAGES = 1024


class PageMemory:
    """The latest pages of all of a store's long indexes."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pages: OrderedDict[tuple[object, int], bytes] = OrderedDict()

    def get(self, name: object, number: int) -> bytes:
        """Return a page, or no bytes if it is not kept."""
        with self._lock:
            if page := self._pages.get((name, number), b""):
                self._pages.move_to_end((name, number))
        return page

    def keep(self, name: object, pages: dict[int, bytes]) -> None:
        with self._lock:
            self._pages.update(((name, number), page) for number, page in pages.items())
            while len(self._pages) > _KEPT_PAGES:
                self._pages.popitem(last=False)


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


def share_read(index: VideoIndex) -> float:
    """Return how much of a paged index has been read. A page that is read again counts again."""
    sizes: object = index.sizes
    return sizes._pages.share_read if isinstance(sizes, PagedArray) else 1


class _Pages:
    def __init__(self, entry: Entry, memory: PageMemory, recover: Callable[[], VideoIndex]) -> None:
        self._entry, self._memory, self.recover = entry, memory, recover
        self._name = entry.row.key, entry.row.checksum
        self.table = np.frombuffer(entry.page_table(), PAGE)
        self.whole: VideoIndex | None = None
        self.share_read = 0.0

    def read(self, start: int, stop: int) -> bytes:
        first, skipped = divmod(start, PAGE_BYTES)
        end = skipped + stop - start
        if end <= PAGE_BYTES and (page := self._memory.get(self._name, first)):
            return page[skipped:end]
        numbers = range(first, -(-stop // PAGE_BYTES))
        pages = {number: self._memory.get(self._name, number) for number in numbers}
        if missing := [number for number, page in pages.items() if not page]:
            pages |= self._fetch(range(missing[0], missing[-1] + 1))
        return b"".join(pages.values())[skipped:end]

    def _fetch(self, numbers: range) -> dict[int, bytes]:
        start = numbers.start * PAGE_BYTES
        stop = min(numbers.stop * PAGE_BYTES, self._entry.row.paged_bytes)
        data, pages = self._entry.read(start, stop - start), {}
        for number, place in zip(numbers, range(0, len(data), PAGE_BYTES), strict=True):
            page = data[place : place + PAGE_BYTES]
            pages[number] = require_checksum(page, self.table["checksum"][number])
        self.share_read += len(numbers) / len(self.table)
        self._memory.keep(self._name, pages)
        return pages


class PagedArray(NDArrayOperatorsMixin):
    """It stands in for an array of one dimension, and always gives the same answers.

    Indexing, ``take`` and ``searchsorted`` read a few pages. Anything else reads them all.
    """

    def __init__(self, pages: _Pages, name: str, dtype: str, length: int, offset: int) -> None:
        self._pages, self._name, self._length, self._offset = pages, name, length, offset
        self.dtype, self._first_page = np.dtype(dtype), offset // PAGE_BYTES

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
        if isinstance(key, slice) and key.step is None:
            first, stop, _ = key.indices(self._length)
            return self._between(first, max(first, stop))
        if isinstance(key, (int, np.integer)):
            number = range(self._length)[key]
            return self._between(number, number + 1)[0]
        numbers = np.asarray(key)
        if numbers.dtype.kind != "i" or not numbers.size:
            return np.asarray(self)[key]
        least, most = int(numbers.min()), int(numbers.max())
        if least < 0 or most >= self._length:
            return np.asarray(self)[key]
        if (most - least) * self.dtype.itemsize <= PAGE_BYTES:
            return self._between(least, most + 1)[numbers - least]
        pages = (self._offset + numbers.astype(np.int64) * self.dtype.itemsize) // PAGE_BYTES
        values = np.empty(numbers.shape, self.dtype)
        for run in _runs(pages):
            own = numbers[run]
            first = int(own.min())
            values[run] = self._between(first, int(own.max()) + 1)[own - first]
        return values

    def take(self, numbers: ArrayLike, mode: Literal["clip"]) -> Any:
        return self[np.clip(numbers, 0, self._length - 1)]

    def searchsorted(self, values: ArrayLike, side: Side = "left", sorter: None = None) -> Any:
        size, values = self.dtype.itemsize, np.asarray(values)
        if size != PAGE["start"].itemsize or not values.size:
            return np.asarray(self).searchsorted(values, side)
        bisect, sought = bisect_left if side == "left" else bisect_right, values.ravel()
        pages = [self._first_page + bisect(self._page_starts, own) for own in sought.tolist()]
        if (most := max(pages)) - (least := min(pages)) <= 1:
            return self._search_pages(least, most, sought, side).reshape(values.shape)[()]
        numbers, places = np.array(pages), np.empty(values.size, np.intp)
        for run in _runs(numbers):
            least, most = int(numbers[run].min()), int(numbers[run].max())
            places[run] = self._search_pages(least, most, sought[run], side)
        return places.reshape(values.shape)[()]

    @cached_property
    def _page_starts(self) -> list[Any]:
        """The value with which each page begins, from the one after the array's first page."""
        stop_page = -(-(self._offset + self._length * self.dtype.itemsize) // PAGE_BYTES)
        starts = self._pages.table["start"][self._first_page + 1 : stop_page]
        return list(starts.view(self.dtype).tolist())

    def _search_pages(self, least: int, most: int, values: NDArray[Any], side: Side) -> Integers:
        size = self.dtype.itemsize
        first = max((least * PAGE_BYTES - self._offset) // size, 0)
        stop = min(((most + 1) * PAGE_BYTES - self._offset) // size, self._length)
        return first + small_arrays.searchsorted(self._between(first, stop), values, side)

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
    distinct = small_arrays.unique(pages.ravel())
    runs = np.split(distinct, np.flatnonzero(np.diff(distinct) > 1) + 1)
    return [(pages >= run[0]) & (pages <= run[-1]) for run in runs]

"""Dividing the files that have no index yet among the processes that share a folder.

They are dealt in lots of neighbours. A process claims a lot, indexes it, and writes one pack. It
never waits while there is a lot to claim, and then only for those that a live process is at.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import Generic, NamedTuple, TypeVar

from gpuload._common.claims import Claims
from gpuload._common.watch import pause
from gpuload._common.workers import Workers
from gpuload.index.library import Library

T = TypeVar("T")

_LOTS = 64
_FEWEST_FILES, _MOST_FILES = 16, 256
_MOST_BYTES = 256 << 20
_PAUSE_S = 0.05
_LEAVING_S = 0.5


class Lot(NamedTuple):
    name: str
    numbers: list[int]


def lots_of(numbers: Iterable[int], sizes: Sequence[int], mark: Callable[[int], str]) -> list[Lot]:
    """``numbers`` are the files to index, in order, among all that have ``sizes``.

    A lot is known by the mark of its first file, indexed or not. So processes with the same list
    agree on it whenever they start, and those with other files seldom wait for each other.
    """
    count = min(max(len(sizes) // _LOTS, _FEWEST_FILES), _MOST_FILES)
    count = max(min(count, _MOST_BYTES * len(sizes) // max(sum(sizes), 1)), 1)
    return [
        Lot(f"{count} from {mark(lot * count)}", list(own))
        for lot, own in groupby(numbers, lambda number: number // count)
    ]


class Sharing(NamedTuple, Generic[T]):
    library: Library
    workers: Workers
    look: Callable[[int], T | None]
    """Return a file's result if some process has stored it. It reads nothing."""
    make: Callable[[int], T]
    """Work out a file's result, in one of the workers."""
    store: Callable[[list[T]], bool]
    """Store what was made for one lot, and return whether there was anything to store."""

    def results(self, lots: list[Lot]) -> Iterator[tuple[int, T]]:
        """Yield each file's number and result, in no set order."""
        has_stored = False
        with _left_in_time(self.library.claims()) as claims:
            while lots:
                busy: list[Lot] = []
                found: list[tuple[int, T]] = []
                made: list[T] = []
                tasks = self._tasks(lots, claims, busy, found)
                for wait in self.workers.run_ahead(self._run, tasks):
                    lot, number, result = wait()
                    made.append(result)
                    yield number, result
                    if number == lot.numbers[-1]:
                        has_stored |= self.workers.call(partial(self._finish, lot, made, claims))
                        made = []
                    yield from _drained(found)
                yield from found
                if len(busy) == len(lots):
                    pause(_PAUSE_S)
                lots = busy
            if has_stored:
                self.workers.call(partial(self.library.tidy, claims))

    def _tasks(
        self, lots: list[Lot], claims: Claims, busy: list[Lot], found: list[tuple[int, T]]
    ) -> Iterator[tuple[Lot, int]]:
        """A lot is claimed only when the workers are about to reach it."""
        for lot in lots:
            if not (lot := self._rest_of(lot, found)).numbers:
                continue
            if not self.workers.call(partial(self._claim, lot, claims)):
                busy.append(lot)
            elif (lot := self._rest_of(lot, found)).numbers:
                yield from ((lot, number) for number in lot.numbers)
            else:
                self.workers.call(partial(claims.release, lot.name))

    def _rest_of(self, lot: Lot, found: list[tuple[int, T]]) -> Lot:
        results = [(number, self.look(number)) for number in lot.numbers]
        found += [(number, result) for number, result in results if result is not None]
        return Lot(lot.name, [number for number, result in results if result is None])

    def _claim(self, lot: Lot, claims: Claims) -> bool:
        if is_taken := claims.take(lot.name):
            self.library.refresh()  # Another process may have done it, and released it since.
        return is_taken

    def _run(self, task: tuple[Lot, int]) -> tuple[Lot, int, T]:
        return *task, self.make(task[1])

    def _finish(self, lot: Lot, made: list[T], claims: Claims) -> bool:
        has_stored = self.store(made)
        claims.release(lot.name)
        if has_stored:
            self.library.tidy(claims, only_if_crowded=True)
        return has_stored


def _drained(items: list[T]) -> list[T]:
    taken, items[:] = items.copy(), []
    return taken


@contextmanager
def _left_in_time(claims: Claims) -> Iterator[Claims]:
    """Leaving touches the folder, whose stall may be the very reason for leaving."""
    try:
        yield claims.__enter__()
    finally:
        leaving = threading.Thread(target=claims.__exit__, name="gpuload-claims", daemon=True)
        leaving.start()
        leaving.join(_LEAVING_S)

"""Keeping the latest of some results in memory, for all the threads of a process."""

import os
import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from cachetools import LRUCache

V = TypeVar("V")


class Memory(Generic[V]):
    """It lasts as long as its process, and a forked child starts with an empty one."""

    def __init__(self, most_bytes: int, bytes_of: Callable[[V], int]) -> None:
        self._most_bytes, self._bytes_of = most_bytes, bytes_of
        self.clear()
        os.register_at_fork(after_in_child=self.clear)  # A thread may have held the lock.

    def get(self, key: Hashable) -> V | None:
        with self._lock:
            return self._values.get(key)

    def put(self, key: Hashable, value: V) -> None:
        with self._lock:
            self._values[key] = value

    def drop(self, key: Hashable) -> None:
        with self._lock:
            self._values.pop(key, None)

    def clear(self) -> None:
        self._lock = threading.Lock()
        self._values: LRUCache[Hashable, V] = LRUCache(self._most_bytes, self._charge)

    def _charge(self, value: V) -> int:
        """One that is larger than the whole memory takes it all."""
        return min(self._bytes_of(value), self._most_bytes)

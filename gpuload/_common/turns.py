"""Letting one thread do a long piece of reading, while those that want the same wait for it."""

import os
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

from gpuload._common.watch import POLL_S, Step, pause


class Turns:
    """A lock for each place that some thread is asking about."""

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    @contextmanager
    def at(self, place: Hashable) -> Iterator[None]:
        with self._lock:
            lock = self._locks.setdefault(place, threading.RLock())
        is_held = False
        try:
            with Step("reading", place):  # The thread that has the lock may be stalled for good.
                while not (is_held := lock.acquire(timeout=POLL_S)):
                    pause(0)
            yield
        finally:
            if is_held:
                lock.release()

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._locks: WeakValueDictionary[Hashable, threading.RLock] = WeakValueDictionary()

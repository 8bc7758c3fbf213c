"""Fetching ahead of the decoders, so that a slow disk and a busy decoder overlap."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

import av

from gpuload._common.errors import BadVideoError
from gpuload._common.watch import POLL_S, Watch
from gpuload._common.workers import Workers
from gpuload.fetch.types import Fetched
from gpuload.sources.remote import requests_in_flight

Wait = Callable[[], Fetched | None]
"""It waits for a request's packets, and gives ``None`` if they could not be fetched."""

_BYTES_A_THREAD = 16 << 20
_REMOTE_BYTES = 128 << 20


@dataclass(slots=True, eq=False)
class _Fetching:
    fetch: Callable[[], Fetched]
    expected_bytes: int
    lock: threading.Lock = field(default_factory=threading.Lock)
    """It is held by the thread that is fetching, for which any other then waits."""
    was_tried: bool = False
    fetched: Fetched | None = None
    waiting_bytes: int = 0
    """These count towards the limit, from a reader's start until a decoder takes them."""

    def try_once(self) -> None:
        """Whoever finds nothing fetched tries its own part again, and so learns the error."""
        if not self.was_tried:
            self.was_tried = True
            with suppress(BadVideoError, OSError, av.FFmpegError):
                self.fetched = self.fetch()


class ReadAhead:
    """Its threads fetch in order, and start on no more while too many bytes wait to be taken.

    So those bytes stay under the limit, but for one request for each thread. For URLs there are
    far more threads, so there a request's bytes count from its start, and only one goes over.
    """

    def __init__(self, threads: int, watch: Watch, *, is_remote: bool = False) -> None:
        """``threads`` is the number that decode."""
        self._is_remote = is_remote
        readers = requests_in_flight(threads) if is_remote else threads
        self._readers, self._stopping = Workers(readers, watch), watch.stopping
        self._lock = threading.Lock()
        self._idle_readers = readers
        self._unstarted: OrderedDict[_Fetching, None] = OrderedDict()
        self._free_bytes = max(threads * _BYTES_A_THREAD, _REMOTE_BYTES * is_remote)

    def submit(self, fetch: Callable[[], Fetched], expected_bytes: int) -> Wait:
        """One thread or more must call the result, as only that makes room again."""
        fetching = _Fetching(fetch, expected_bytes if self._is_remote else 0)
        with self._lock:
            self._unstarted[fetching] = None
        self._wake_a_reader()
        return partial(self._take, fetching)

    def stop(self) -> None:
        self._readers.stop()
        with self._lock:  # A thread that was left behind may still look at it.
            self._unstarted.clear()

    def _wake_a_reader(self) -> None:
        """One that found nothing to do would still have taken the GIL from the training loop."""
        with self._lock:
            if not (self._idle_readers and self._unstarted and self._free_bytes > 0):
                return
            self._idle_readers -= 1
        self._readers.submit(self._take_a_turn)

    def _take_a_turn(self) -> None:
        try:
            self._fetch_while_there_is_room()
        finally:
            with self._lock:
                self._idle_readers += 1
            self._wake_a_reader()  # Work may have come since this one last looked.

    def _fetch_while_there_is_room(self) -> None:
        while not self._stopping.is_set():
            with self._lock:
                if self._free_bytes <= 0 or not self._unstarted:
                    return
                fetching, _ = self._unstarted.popitem(last=False)
                self._count(fetching, fetching.expected_bytes)
            if self._is_remote:
                self._wake_a_reader()
            with self._holding(fetching):
                if fetching.was_tried:  # A decoder has come for it in the meantime.
                    continue
                fetching.try_once()
                with self._lock:
                    self._count(fetching, fetching.fetched.size if fetching.fetched else 0)

    def _count(self, fetching: _Fetching, waiting_bytes: int) -> None:
        self._free_bytes += fetching.waiting_bytes - waiting_bytes
        fetching.waiting_bytes = waiting_bytes

    def _take(self, fetching: _Fetching) -> Fetched | None:
        """If no reader has got this far, fetch in the caller's thread."""
        with self._holding(fetching):
            with self._lock:
                self._unstarted.pop(fetching, None)
                self._count(fetching, 0)
            self._wake_a_reader()
            fetching.try_once()
            return fetching.fetched

    @contextmanager
    def _holding(self, fetching: _Fetching) -> Iterator[None]:
        """Take its lock, but do not stay behind with a stalled read once the epoch has stopped."""
        while not fetching.lock.acquire(timeout=POLL_S):
            if self._stopping.is_set():
                raise CancelledError
        try:
            yield
        finally:
            fetching.lock.release()

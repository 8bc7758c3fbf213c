"""Fetching ahead of the decoders, so that a slow disk and a busy decoder overlap."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from gpuload._common.workers import Workers
from gpuload.fetch.types import Fetched

_BYTES_A_THREAD = 16 << 20


@dataclass(slots=True, eq=False)
class _Order:
    fetch: Callable[[], Fetched]
    lock: threading.Lock = field(default_factory=threading.Lock)
    """It is held by the thread that is fetching, for which any other then waits."""
    fetched: Fetched | None = None
    is_taken: bool = False


class ReadAhead:
    """Its threads fetch in order, and start on no more while too many bytes wait to be taken.

    So those bytes stay under the limit, but for one request for each thread.
    """

    def __init__(self, threads: int, stopping: threading.Event) -> None:
        self._readers, self._stopping = Workers(threads), stopping
        self._lock = threading.Lock()
        self._unstarted: OrderedDict[_Order, None] = OrderedDict()
        self._free_bytes = threads * _BYTES_A_THREAD

    def submit(self, fetch: Callable[[], Fetched]) -> Callable[[], Fetched]:
        """Return a function that waits for the packets. One thread or more must call it."""
        order = _Order(fetch)
        with self._lock:
            self._unstarted[order] = None
        self._readers.submit(self._fetch_while_there_is_room)
        return partial(self._take, order)

    def stop(self) -> None:
        self._readers.stop()
        self._unstarted.clear()

    def _fetch_while_there_is_room(self) -> None:
        while not self._stopping.is_set():
            with self._lock:
                if self._free_bytes <= 0 or not self._unstarted:
                    return
                order, _ = self._unstarted.popitem(last=False)
            with order.lock:
                if not order.is_taken:
                    order.fetched = order.fetch()
                    with self._lock:
                        self._free_bytes -= order.fetched.size

    def _take(self, order: _Order) -> Fetched:
        """If no reader has got this far, or its fetch has failed, fetch in the caller's thread."""
        with order.lock:
            with self._lock:
                self._unstarted.pop(order, None)
                if order.fetched is not None and not order.is_taken:
                    self._free_bytes += order.fetched.size
            order.is_taken = True
            if self._unstarted:
                self._readers.submit(self._fetch_while_there_is_room)
            if order.fetched is None:
                order.fetched = order.fetch()
            return order.fetched

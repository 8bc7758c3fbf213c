"""Starting one epoch's batches ahead of the loop that takes them."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from functools import partial
from typing import Generic, Protocol, TypeVar

from gpuload._common.workers import Workers, in_worker
from gpuload.loader.reports import Stats, share_wait, waiting

_CLOSED = "The loader was closed during this epoch. Start a new loop."

Made = TypeVar("Made", covariant=True)


class Job(Protocol[Made]):
    """The work of making one batch, which the threads have been given."""

    def wait(self) -> dict[str, float]:
        """Wait for the threads, and return the seconds that they spent in each stage."""

    def outcome(self) -> Made:
        """Return what they made."""


class ReadAhead(Generic[Made]):
    """Gives batches in order, with ``prefetch`` more under way."""

    def __init__(
        self,
        start: Callable[[Workers, list[int]], Job[Made]],
        batches: Iterable[list[int]],
        release: Callable[[], None],
        stats: Stats,
        *,
        threads: int,
        prefetch: int,
    ) -> None:
        self._release = release
        self._stats = stats
        self._decoders = Workers(threads)
        # Planning reads indexes from disk. One thread does it, so decoding is queued in order.
        self._planner = Workers(min(threads, 1))
        self._jobs = self._planner.run_ahead(partial(start, self._decoders), batches, prefetch)

    def take(self) -> Made:
        """Wait for the next batch."""
        self._require_open()
        try:
            with waiting(self._stats, "plan"):
                job = next(self._jobs)()
            start = time.perf_counter()
            work_s = job.wait()
            share_wait(self._stats, time.perf_counter() - start, work_s)
        except CancelledError:
            raise RuntimeError(_CLOSED) from None
        self._require_open()  # Stopped tasks leave their frames blank.
        with waiting(self._stats, "batch"):
            return job.outcome()

    def close(self) -> None:
        if in_worker():
            # The garbage collector can end an abandoned iterator from a thread that holds a lock.
            threading.Thread(target=self.close).start()
            return
        self._decoders.stopping.set()
        self._planner.stop()
        self._decoders.stop()
        self._jobs = iter(())
        self._release()

    def _require_open(self) -> None:
        if self._decoders.stopping.is_set():
            raise RuntimeError(_CLOSED)

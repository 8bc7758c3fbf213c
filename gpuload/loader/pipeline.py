"""Starting one epoch's batches ahead of the loop that takes them, whatever they hold."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from functools import partial
from typing import Generic, TypeVar

from gpuload._common.watch import Watch
from gpuload._common.workers import Workers, in_worker
from gpuload.batch.padded import PaddedBatch
from gpuload.loader.loop_core import LoopCore
from gpuload.loader.reports import Stats, waiting
from gpuload.loader.runtime import RuntimeOptions
from gpuload.plan.choosing import Pick

_CLOSED = "The loader was closed during this epoch. Start a new loop."

Started = TypeVar("Started")
Result = TypeVar("Result")


class Pipeline(ABC, Generic[Started]):
    """Gives batches in order, with ``prefetch`` more under way. It must be closed."""

    def __init__(
        self,
        steps: Iterable[list[Pick]],
        runtime: RuntimeOptions,
        stats: Stats,
        *,
        reads_files: bool = True,
        watch: Watch | None = None,
    ) -> None:
        self._stats = stats
        self._waits_can_stall = reads_files and not runtime.threads
        self._workers = Workers(runtime.threads, watch or Watch(runtime.timeout_s))
        # One thread starts the batches, so that work is queued in order.
        self._planner = Workers(min(runtime.threads, 1), self._workers.watch)
        self._started = self._planner.run_ahead(self._start, steps, runtime.prefetch)
        self._loop_core = LoopCore(self._workers.watch.helper_ids)
        self._prefetches = runtime.prefetch > 0

    @abstractmethod
    def _start(self, picks: list[Pick]) -> Started:
        """Plan a batch, and give its work to the workers. With no picks, it is a filler."""

    @abstractmethod
    def _finish(self, started: Started) -> PaddedBatch:
        """Wait for that work and make the batch, in the loop's own thread."""

    def _release(self) -> None:
        """Free what the epoch has used, once the workers have stopped or been left behind."""

    def take(self) -> PaddedBatch:
        self._require_open()
        if self._prefetches and self._planner.is_idle and self._workers.is_idle:
            self._loop_core.reserve()  # Every batch that may be made ahead is ready.
        else:
            self._loop_core.share()
        try:
            with waiting(self._stats, "plan"):
                started = self._next_started()
            return self._finish(started)
        except CancelledError:
            raise RuntimeError(_CLOSED) from None

    def close(self) -> None:
        if in_worker():
            # The garbage collector can end an abandoned iterator from a thread that holds a lock.
            threading.Thread(target=self.close).start()
            return
        self._planner.stop()
        self._workers.stop()
        self._started = iter(())
        self._release()

    def _next_started(self) -> Started:
        return self._watched(next(self._started))

    def _wait_for(self, waits: list[Callable[[], Result]]) -> list[Result]:
        results = self._watched(partial(_results_of, waits))
        self._require_open()  # Work that was stopped has left its frames blank.
        return results

    def _watched(self, wait: Callable[[], Result]) -> Result:
        """With no workers, a wait does the work itself, and so needs a thread to stall in."""
        return self._workers.call(wait) if self._waits_can_stall else wait()

    def _require_open(self) -> None:
        if self._workers.stopping.is_set():
            raise RuntimeError(_CLOSED)


def _results_of(waits: list[Callable[[], Result]]) -> list[Result]:
    """Each wait is dropped when it ends, as with no workers it holds its work's packets."""
    results = []
    while waits:
        results.append(waits.pop(0)())
    return results

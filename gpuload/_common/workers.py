"""A pool of threads that can be stopped at once, even if one of them is in a stalled read."""

import atexit
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Self, TypeVar
from weakref import WeakSet

from gpuload._common.watch import Watch, WatchedThread, this_worker, watched_threads

T = TypeVar("T")
Item = TypeVar("Item")

_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")

_pools: WeakSet["Workers"] = WeakSet()


def in_worker() -> bool:
    return this_worker() is not None


def usable_cores() -> int:
    """A container with a quota of a few cores still sees all of its machine's."""
    seen = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = seen or 1
    with suppress(OSError, ValueError):  # With no quota, there is no file, or it says "max".
        quota_us, period_us = map(int, _CPU_QUOTA.read_text().split())
        cores = min(cores, math.ceil(quota_us / period_us))
    return cores


def default_threads() -> int:
    """Share the cores that this process may use among this machine's ``torchrun`` ranks."""
    return max(1, usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", "1")))


class Workers:
    """Runs tasks in order of submission. With no threads, a task runs when it is waited for.

    Pools that share a ``watch`` are told to stop together, and time out together.
    """

    def __init__(self, threads: int, watch: Watch | None = None) -> None:
        self.watch = watch or Watch()
        self.stopping = self.watch.stopping
        self._threads = threads
        self._lock = threading.Lock()
        self._started: list[WatchedThread] = []
        self._queue: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._unfinished: set[Future[Any]] = set()

    @property
    def is_idle(self) -> bool:
        return not self._unfinished

    def submit(self, task: Callable[[], T]) -> Callable[[], T]:
        """Return a function, to be called once, that waits for the task's result or error."""
        return partial(self.watch.result, self.queue(task)) if self._threads else task

    def queue(self, task: Callable[[], T]) -> Future[T]:
        """Give a task to the threads, of which there must be some."""
        future: Future[T] = Future()
        self._unfinished.add(future)
        self._queue.put((future, task))
        with self._lock:
            if len(self._started) < self._threads and not self.stopping.is_set():
                _pools.add(self)
                self._start(self._work)
        return future

    def call(self, task: Callable[[], T]) -> T:
        """Run a task now, in a thread that ends with it, unless the caller is a worker itself.

        The caller could not leave a stalled read of its own. Besides, PyAV drops a Ctrl-C that
        comes while it reads in the main thread, and takes the file to end there.
        """
        if in_worker():
            return task()
        future: Future[T] = Future()
        thread = self._start(partial(self._run, future, task))
        try:
            return self.watch.result(future)
        finally:
            if future.done():
                thread.join()
                self._started.remove(thread)
            del future  # Its error's traceback holds this frame, which would make a cycle.

    def run_ahead(
        self, function: Callable[[Item], T], items: Iterable[Item], ahead: int | None = None
    ) -> Iterator[Callable[[], T]]:
        """Yield what :meth:`submit` returns for each item, with ``ahead`` more submitted."""
        waits: deque[Callable[[], T]] = deque()
        for item in items:
            waits.append(self.submit(partial(function, item)))
            if len(waits) > (2 * self._threads if ahead is None else ahead):
                yield waits.popleft()
        while waits:
            yield waits.popleft()

    def stop(self) -> None:
        """Wait a moment for the threads. One that takes longer ends when its call returns."""
        self.watch.stop()
        self._queue.put(None)
        for thread in self._started.copy():
            if thread.is_alive():
                thread.join(self.watch.stop())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _start(self, target: Callable[[], None]) -> WatchedThread:
        thread = WatchedThread(self.watch, target)
        self._started.append(thread)
        thread.start()
        return thread

    def _work(self) -> None:
        while work := self._queue.get():
            self._run(*work)
            self._unfinished.remove(work[0])
            del work  # An idle thread must not keep a batch alive.
        self._queue.put(None)  # This is for the next thread.

    def _run(self, future: Future[T], task: Callable[[], T]) -> None:
        if self.stopping.is_set():
            future.cancel()
            return
        try:
            future.set_result(task())
        except BaseException as error:
            future.set_exception(error)
            del future, task  # The traceback holds this frame, which would make a cycle.


def call_watched(task: Callable[[], T], timeout_s: float | None = None) -> T:
    """Run one task that reads, so that Ctrl-C or a time-out can end the wait for it."""
    if in_worker():
        return task()
    with Workers(0, Watch(timeout_s)) as workers:
        return workers.call(task)


@atexit.register
def _stop_all() -> None:
    for thread in watched_threads():
        thread.watch.stop()
    for pool in list(_pools):
        pool.stop()
    for thread in watched_threads():
        thread.wait_until_harmless()

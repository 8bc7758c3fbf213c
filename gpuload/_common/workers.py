"""A pool of threads that can be stopped at once and leaves none behind."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Self, TypeVar

T = TypeVar("T")
Item = TypeVar("Item")

_this_thread = threading.local()


def in_worker() -> bool:
    return hasattr(_this_thread, "is_worker")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


def default_threads() -> int:
    """Share the cores that this process may use among this machine's ``torchrun`` ranks."""
    return max(1, usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", "1")))


class Workers:
    """Runs tasks in order of submission. With no threads, a task runs when it is waited for."""

    def __init__(self, threads: int) -> None:
        self.stopping = threading.Event()
        """Long tasks look at this, and return early."""
        self._threads = threads
        self._started: list[threading.Thread] = []
        enrol = partial(_enrol, self._started)
        self._pool = ThreadPoolExecutor(threads, "gpuload", enrol) if threads else None

    def submit(self, task: Callable[[], T]) -> Callable[[], T]:
        """Return a function, to be called once, that waits for the task's result or error."""
        return self._pool.submit(task).result if self._pool else task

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
        self.stopping.set()
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
        for thread in self._started:  # The pool loses a thread if Ctrl-C comes while it starts one.
            thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def _enrol(started: list[threading.Thread]) -> None:
    _this_thread.is_worker = True
    started.append(threading.current_thread())

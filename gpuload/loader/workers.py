"""A pool of threads that can be stopped at once and leaves none behind."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Self, TypeVar

T = TypeVar("T")


def default_threads() -> int:
    """The cores that this process may use, shared among this machine's ``torchrun`` ranks."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, (cores or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", "1")))


class Workers:
    """Runs tasks in order of submission. With no threads, a task runs when it is waited for."""

    def __init__(self, threads: int) -> None:
        self.stopping = threading.Event()
        """Long tasks look at this, and return early."""
        self._name = f"gpuload-{id(self):x}"
        self._pool = ThreadPoolExecutor(threads, self._name) if threads else None

    def submit(self, task: Callable[[], T]) -> Callable[[], T]:
        """Return a function, to be called once, that waits for the task's result or error."""
        return self._pool.submit(task).result if self._pool else task

    def stop(self) -> None:
        self.stopping.set()
        if self._pool is None:
            return
        self._pool.shutdown(wait=False, cancel_futures=True)
        # Found by name: the pool loses track of a thread if Ctrl-C comes while it starts one.
        ours = [t for t in threading.enumerate() if t.name.startswith(f"{self._name}_")]
        # The garbage collector can end an abandoned iterator from one of its own threads.
        if threading.current_thread() not in ours:
            for thread in filter(threading.Thread.is_alive, ours):
                thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

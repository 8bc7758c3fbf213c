"""Knowing what our threads are doing, so that nobody waits for ever on one that has stalled.

Nothing can interrupt a read from a hung mount. So the thread that wants the result only watches,
and leaves the reading thread behind if it must.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from typing import Any, Literal, TypeVar

from gpuload._common.messages import Message

T = TypeVar("T")

POLL_S = 0.1
_GRACE_S = 0.5
"""Stopping waits so long for the threads, which leaves Ctrl-C well under a second."""
_EXIT_S = 10
"""The exit waits so long for a decoder, besides the allowance of its step."""


class Watch:
    """It is shared by the threads that work for one loop, and by the loop that waits for them."""

    def __init__(self, timeout_s: float | None = None) -> None:
        self.stopping = threading.Event()
        """Long tasks look at this, and return early."""
        self.beats = 0
        """It changes whenever any of the threads gets further."""
        self.is_abandoned = False
        """The interpreter is ending, and no thread may come back from a read."""
        self.has_timed_out = False
        self.process_ids: set[int] = set()
        """These are the processes to which the threads hand work."""
        self._timeout_s = timeout_s
        self._grace_ends: float | None = None

    def result(self, future: Future[T]) -> T:
        """Wait for as long as any thread makes progress, as this one may be queued behind it."""
        beats, idle_polls = self.beats, 0
        try:
            while not _is_done_soon(future):
                if self.stopping.is_set():
                    raise CancelledError
                # With a clock in place of this count, a suspended job would time out as it woke.
                idle_polls = idle_polls + 1 if beats == self.beats else 0
                beats = self.beats
                self._raise_if_stalled(idle_polls * POLL_S)
            return future.result()
        finally:
            del future  # Its error's traceback holds this frame, which would make a cycle.

    def stop(self) -> float:
        """Tell the threads to stop, and return for how many more seconds they may be waited for."""
        self.stopping.set()
        self._grace_ends = self._grace_ends or time.monotonic() + _GRACE_S
        return max(self._grace_ends - time.monotonic(), 0)

    def helper_ids(self) -> list[int]:
        """Return the system's numbers for the threads, and for the processes that they use."""
        thread_ids = [thread.native_id for thread in self._threads() if thread.native_id]
        return [*thread_ids, *self.process_ids.copy()]

    def _threads(self) -> list["WatchedThread"]:
        return [thread for thread in watched_threads() if thread.watch is self]

    def _raise_if_stalled(self, idle_s: float) -> None:
        if self._timeout_s is None or idle_s < self._timeout_s:
            return
        steps = [step for thread in self._threads() if (step := thread.step)]
        # One decoder may be waiting for another, so the one with the most to do decides.
        suspects = [step for step in steps if step.uses_storage] or steps
        step = max(suspects, key=lambda step: step.allowance_s, default=None)
        if step is None or idle_s < self._timeout_s + step.allowance_s:
            return
        self.has_timed_out = True
        storage = "server or network" if "://" in format(step.name) else "disk or mount"
        advice = f"Check its {storage}" if step.uses_storage else "Try another {@backend}"
        template = "{name}: {verb} it has made no progress for {timeout_s=:g} seconds. "
        raise TimeoutError(
            Message(
                template + advice + ", or raise {@timeout_s}.",
                name=format(step.name),
                verb=step.verb,
                timeout_s=self._timeout_s,
            )
        )


class WatchedThread(threading.Thread):
    """It is a daemon, as the exit must not wait for a stalled read."""

    def __init__(self, watch: Watch, target: Callable[[], None]) -> None:
        super().__init__(target=target, name="gpuload", daemon=True)
        self.watch = watch
        self.step: Step | None = None

    def wait_until_harmless(self) -> None:
        """Before the exit, see it out of any decoder. Ending a thread in C++ aborts the process."""
        self.watch.is_abandoned = True
        start = time.monotonic()
        while self.is_alive() and not self.watch.has_timed_out:
            step = self.step
            allowance_s = step.allowance_s if step else 0
            if (step and step.uses_storage) or time.monotonic() - start > _EXIT_S + allowance_s:
                return
            self.join(POLL_S)


class Step:
    """A ``with`` block that could stall. It does nothing in a thread that is not watched.

    Entering it raises ``CancelledError`` once the thread has been told to stop.

    Args:
        name: What a time-out names, such as a path.
        allowance_s: How much longer than the time-out it may take, as it cannot show its progress.
    """

    __slots__ = ("_outer", "_thread", "allowance_s", "name", "verb")

    def __init__(
        self,
        verb: Literal["reading", "writing", "closing", "indexing", "decoding"],
        name: object,
        allowance_s: float = 0,
    ) -> None:
        self.verb, self.name, self.allowance_s = verb, name, allowance_s
        self._thread = this_worker()

    @property
    def uses_storage(self) -> bool:
        return self.verb not in ("indexing", "decoding")

    def __enter__(self) -> "Step":
        if thread := self._thread:
            if thread.watch.stopping.is_set() and self.verb != "closing":
                raise CancelledError
            self._outer, thread.step = thread.step, self
            thread.watch.beats += 1
        return self

    def __exit__(self, *_: object) -> None:
        if thread := self._thread:
            thread.step = self._outer
            thread.watch.beats += 1
            if thread.watch.is_abandoned and self.uses_storage:
                thread.step = self
                threading.Event().wait()  # The exit has not waited, so it must go no further.

    def note_progress(self) -> None:
        if self._thread:
            self._thread.watch.beats += 1


def this_worker() -> WatchedThread | None:
    thread = threading.current_thread()
    return thread if isinstance(thread, WatchedThread) else None


def watched_threads() -> list[WatchedThread]:
    return [thread for thread in threading.enumerate() if isinstance(thread, WatchedThread)]


def pause(seconds: float) -> None:
    """Sleep, or raise ``CancelledError`` as soon as this thread is told to stop."""
    if (thread := this_worker()) is None:
        time.sleep(seconds)
    elif thread.watch.stopping.wait(seconds):
        raise CancelledError


def _is_done_soon(future: Future[Any]) -> bool:
    try:
        future.exception(POLL_S)
    except TimeoutError:
        return False
    return True

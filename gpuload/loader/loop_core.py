"""Keeping a loader's threads and processes off the core on which the training loop runs.

When no core is idle, Linux may put a thread that wakes on the loop's, and the loop must then wait
its turn. A loader that is well ahead has no need of that core.
"""

import ctypes
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache


class LoopCore:
    """Only the loop's own thread may use it. That thread is never moved or pinned."""

    def __init__(self, helper_ids: Callable[[], Iterable[int]]) -> None:
        """``helper_ids`` gives the system's numbers for the loader's threads and processes."""
        self._helper_ids = helper_ids
        self._cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
        self._allowed: dict[int, set[int]] = {}

    def reserve(self) -> None:
        if len(self._cores) > 1:
            self._allow(self._cores - {_c_library().sched_getcpu()})

    def share(self) -> None:
        if self._allowed:
            self._allow(self._cores)

    def _allow(self, cores: set[int]) -> None:
        """A new helper starts with the cores of the one that made it, so all are listed anew."""
        before, self._allowed = self._allowed, dict.fromkeys(self._helper_ids(), cores)
        for helper in self._allowed:
            if before.get(helper) != cores:
                with suppress(OSError):  # It may have just ended, or a sandbox may forbid this.
                    os.sched_setaffinity(helper, cores)


@cache
def _c_library() -> ctypes.PyDLL:
    """Unlike ``CDLL``, it does not hand the GIL to another thread for the length of a call."""
    return ctypes.PyDLL(None)

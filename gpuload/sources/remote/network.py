"""The one thread on which all of a process's connections are served."""

import asyncio
import atexit
import ctypes
import os
import selectors
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import CancelledError, wait
from typing import Any, TypeVar

from gpuload._common.watch import POLL_S, this_worker

T = TypeVar("T")

_CLOSING_S = 1


class Network:
    def __init__(self) -> None:
        # A forked child would share an epoll with its parent, and could take sockets off it.
        self._loop = asyncio.SelectorEventLoop(selectors.PollSelector())
        self._process = os.getpid()
        self.closers: list[Callable[[], Awaitable[object]]] = []
        """These are awaited at the interpreter's exit."""
        threading.Thread(target=self._loop.run_forever, name="network", daemon=True).start()
        atexit.register(self._close)

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Wait for the work. It is dropped on Ctrl-C, or when this thread is told to stop."""
        future, thread = asyncio.run_coroutine_threadsafe(work, self._loop), this_worker()
        try:
            while not wait([future], POLL_S).done and not future.cancelled():
                if thread and thread.watch.stopping.is_set():
                    raise CancelledError
            return future.result()
        finally:
            future.cancel()
            del future  # Its error's traceback holds this frame, which would make a cycle.

    def _close(self) -> None:
        async def close_all() -> None:
            await asyncio.gather(*(close() for close in self.closers), return_exceptions=True)

        if self._process == os.getpid():
            wait([asyncio.run_coroutine_threadsafe(close_all(), self._loop)], _CLOSING_S)
        else:  # A forked child must never free its parent's connections, which would close them.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

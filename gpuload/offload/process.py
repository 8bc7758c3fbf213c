"""One decoding process, as the threads that it works for see it."""

import mmap
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import threading
import weakref
from collections.abc import Generator
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from pathlib import Path

from gpuload._common.watch import POLL_S
from gpuload.decode.base import Backend, OnHost
from gpuload.fetch.types import DecodeTask
from gpuload.offload.jobs import packed
from gpuload.offload.serving import Reply
from gpuload.offload.tray import TRAY_BYTES

_ENDING_S = 0.5
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # glibc would give each freed picture back to the kernel, and pay for fresh pages for the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}

_starting = threading.Lock()
"""A fork in the middle of a start would keep the new pipes open, and the start would never end."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_starting.acquire,
        after_in_parent=_starting.release,
        after_in_child=_starting.release,
    )


class DecodingProcess:
    """One thread may use it at a time, but any may kill it. It ends with the thread that made it.

    Its shared memory is anonymous, so it takes no room in ``/dev/shm`` and cannot be left behind.
    Its methods raise ``OSError`` if it has ended.
    """

    def __init__(self, backend: Backend, stopping: threading.Event) -> None:
        self._stopping = stopping
        self._pickled_backends: dict[Backend, bytes] = {}
        self._is_ready = False
        files = ExitStack()
        # To close them any sooner could give their numbers to other files while they are in use.
        weakref.finalize(self, files.close)
        self._packet_file = os.memfd_create("gpuload packets")
        files.callback(os.close, self._packet_file)
        with open(os.memfd_create("gpuload frames"), "rb+") as tray_file, _starting:
            tray_file.truncate(TRAY_BYTES)
            self._tray = mmap.mmap(tray_file.fileno(), TRAY_BYTES)
            self._socket, theirs = map(files.enter_context, socket.socketpair())
            with theirs:
                self._process = _start(theirs.fileno(), self._packet_file, tray_file.fileno())
        self.id = self._process.pid
        self._socket.settimeout(None)  # The user may have set a default.
        self._replies = files.enter_context(self._socket.makefile("rb"))
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)
        self._send((self._pickled(backend), None))

    def is_ready(self, patience_s: float) -> bool:
        """Whether it has imported what it needs, which takes a few tenths of a second."""
        if not self._is_ready and self._poll.poll(1000 * patience_s):
            if failure := self._receive().failure:
                raise OSError(failure)
            self._is_ready = True
        return self._is_ready

    def decode(self, backend: Backend, task: DecodeTask) -> Generator[OnHost, None, str]:
        """Yield frames that last until the next are asked for. If it fails, return why."""
        self._send((self._pickled(backend), packed(task, self._packet_file)))
        while True:
            reply = self._receive()
            for stack in reply.stacks:
                yield stack.read(self._tray, task.cut.parts)
            if reply.is_last:
                return reply.failure
            self._send(None)

    def kill(self) -> None:
        self._process.kill()

    def wait(self) -> None:
        """A process cannot end while it is importing from a mount that hangs."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_ENDING_S)

    @property
    def has_crashed(self) -> bool:
        crashes = signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV
        return -(self._process.returncode or 0) in crashes

    def _pickled(self, backend: Backend) -> bytes:
        if backend not in self._pickled_backends:
            self._pickled_backends[backend] = pickle.dumps(backend)
        return self._pickled_backends[backend]

    def _send(self, message: object) -> None:
        self._socket.sendall(pickle.dumps(message), socket.MSG_NOSIGNAL)

    def _receive(self) -> Reply:
        while not self._poll.poll(1000 * POLL_S):
            if self._stopping.is_set():
                raise CancelledError
        try:
            reply: Reply = pickle.load(self._replies)
        except (ConnectionError, EOFError, pickle.UnpicklingError) as error:
            self.wait()
            raise ConnectionError(f"it ended with status {self._process.returncode}") from error
        return reply


def _start(*files: int) -> "subprocess.Popen[bytes]":
    # A relative entry may mean another folder by now.
    paths = os.pathsep.join(str(path) for path in sys.path if os.path.isabs(path))
    return subprocess.Popen(
        [sys.executable, "-P", Path(__file__).with_name("boot.py"), *map(str, files)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        env=os.environ | _ENVIRONMENT | {"PYTHONPATH": paths},
        pass_fds=files,
        process_group=0,  # Ctrl-C, and a scheduler's signal to the group, are for the loop alone.
    )

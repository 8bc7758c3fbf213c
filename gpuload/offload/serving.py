"""What a decoding process does: it takes a job, and hands back its frames, until it is killed."""

import ctypes
import mmap
import os
import pickle
import signal
import socket
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from gpuload.decode.base import HostBackend
from gpuload.offload.jobs import Job, unpacked
from gpuload.offload.tray import TRAY_BYTES, Stack, Tray

_PR_SET_PDEATHSIG = 1


class Reply(NamedTuple):
    """Each message gets one."""

    stacks: list[Stack]
    is_last: bool = True
    """If it is not, the next message says that the tray has been emptied."""
    failure: str = ""


def serve(socket_file: int, packet_file: int, tray_file: int) -> None:
    # The kernel now kills this process when the thread that started it ends, however it ends.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    _wait_for_turns()
    memory = mmap.mmap(tray_file, TRAY_BYTES)
    with socket.socket(fileno=socket_file) as connection, connection.makefile("rb") as messages:
        try:
            while True:
                for reply in _replies(pickle.load(messages), packet_file, memory):
                    connection.sendall(pickle.dumps(reply))
                    if not reply.is_last:
                        pickle.load(messages)
        except (EOFError, ConnectionError):
            return


def _wait_for_turns() -> None:
    """Keep a thread that wakes from displacing one that runs. Its share of the CPU is the same.

    decord's thread wakes its reader for every picture, and each would empty the other's caches.
    """
    with suppress(OSError):  # A sandbox may forbid it.
        if os.sched_getscheduler(0) == os.SCHED_OTHER:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _replies(
    message: tuple[bytes, Job | None], packet_file: int, memory: mmap.mmap
) -> Iterator[Reply]:
    """The first message has no job, and only makes the process import its backend."""
    pickled_backend, job = message
    try:
        backend = _backend(pickled_backend)
        if job is None:
            yield Reply([])
            return
        task = unpacked(job, packet_file)
        tray = Tray(memory, task.cut.parts)
        for frames in backend.decode([task]):
            for stacks in tray.put(frames):
                yield Reply(stacks, is_last=False)
    except Exception as error:  # The thread tries again, and so gets the error itself.
        yield Reply([], failure=repr(error))
    else:
        yield Reply(tray.take())


@cache
def _backend(pickled: bytes) -> HostBackend[Any]:
    backend: HostBackend[Any] = pickle.loads(pickled)
    return backend

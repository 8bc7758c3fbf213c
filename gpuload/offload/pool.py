"""Which tasks go to a process, and what happens when one fails."""

import logging
import os
import sys
import threading
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress

from gpuload._common.errors import BadVideoError
from gpuload.decode.base import Backend, Frames, HostBackend
from gpuload.fetch.types import Cut, DecodeTask
from gpuload.offload.process import DecodingProcess
from gpuload.offload.tray import TRAY_BYTES

_log = logging.getLogger("gpuload")

_LEAST_PACKETS = 10_000
"""An epoch of fewer would lose more by starting processes than it would gain from them."""
_PATIENCE_S = 0
"""How long a task waits for a process that is starting, before its thread decodes it instead."""
_PATIENCE_AFTER_A_CRASH_S = 10
"""The packets that crashed a process are tried again, and must not crash the training process."""
_LOSSES_A_THREAD = 3
_FILES_A_PROCESS = 3


class _Own(threading.local):
    process: DecodingProcess | None = None


class DecodingProcesses:
    """Each of an epoch's decoding threads gets one. With or without it, the pixels are the same."""

    def __init__(self, threads: int, steps: int, stopping: threading.Event) -> None:
        # In a frozen program, sys.executable is that program, and not Python.
        has_python = bool(sys.executable) and not getattr(sys, "frozen", False)
        can_start = threads > 0 and has_python and hasattr(os, "memfd_create")
        self._may_start = can_start and _has_files_to_spare(threads)
        self._has_crashed = False
        self._stopping = stopping
        self._losses_left = _LOSSES_A_THREAD * threads
        self._steps, self._noted_steps, self._noted_packets = steps, 0, 0
        self._is_worthwhile = False
        self._own = _Own()
        self._running: set[DecodingProcess] = set()

    def note_step(self, cuts: Iterable[Cut]) -> None:
        """The steps that have been planned so far tell how much the whole epoch will decode."""
        self._noted_steps += 1
        self._noted_packets += sum(span.stop - span.first for cut in cuts for span in cut.spans)
        if self._noted_packets / self._noted_steps * self._steps > _LEAST_PACKETS:
            self._is_worthwhile = True

    def decode(self, backend: Backend, tasks: Sequence[DecodeTask]) -> Generator[Frames]:
        """Do as ``backend.decode`` does, but the frames may start again from the first."""
        process = self._ready_process(backend) if _can_be_sent(backend, tasks) else None
        if process is None:
            yield from backend.decode(tasks)
            return
        try:
            failure = yield from process.decode(backend, *tasks)
        except OSError as error:
            self._end_own()
            failure = str(error)
        except BaseException:  # It was left in the middle of the task.
            self._end_own()
            raise
        if failure:
            if process.has_crashed:  # The same packets would crash the training process too.
                self._has_crashed = True
                raise BadVideoError(f"{backend.name} crashed on it. Replace the file.")
            yield from backend.decode(tasks)  # If the file is at fault, this raises.
            self._note_loss(failure)

    def stop(self) -> None:
        """A process that is being started just now is killed when its thread ends."""
        processes = self._running.copy()
        self._running.clear()
        for process in processes:
            process.kill()
        for process in processes:
            process.wait()

    def _ready_process(self, backend: Backend) -> DecodingProcess | None:
        own = self._own
        patience_s = _PATIENCE_AFTER_A_CRASH_S if self._has_crashed else _PATIENCE_S
        try:
            if not own.process and self._may_start and self._is_worthwhile:
                own.process = DecodingProcess(backend, self._stopping)
                self._running.add(own.process)
            if own.process and own.process.is_ready(patience_s):
                return own.process
        except OSError as error:
            self._note_loss(str(error))
        return None

    def _end_own(self) -> None:
        if process := self._own.process:
            self._own.process = None
            process.kill()
            process.wait()
            self._running.discard(process)

    def _note_loss(self, why: str) -> None:
        self._end_own()
        if self._stopping.is_set():
            raise CancelledError
        self._losses_left -= 1
        if self._losses_left > 0:
            _log.info("A decoding process failed, and another will be started: %s.", why)
        elif self._may_start:
            self._may_start = False
            _log.warning(
                "gpuload starts no more decoding processes in this epoch, as they keep failing "
                "(%s). Threads give the same batches, but can slow a training loop.",
                why,
            )


def _has_files_to_spare(processes: int) -> bool:
    """Processes may take at most half of the open files that ``ulimit -n`` still allows."""
    spare = os.sysconf("SC_OPEN_MAX")
    with suppress(OSError):  # A sandbox may have no /proc.
        spare -= len(os.listdir("/proc/self/fd"))
    return processes * _FILES_A_PROCESS <= spare // 2


def _can_be_sent(backend: Backend, tasks: Sequence[DecodeTask]) -> bool:
    """A GOP that is too long to hold is read as it is decoded, and a process reads no file."""
    return isinstance(backend, HostBackend) and all(
        not any(run.rest for run in task.runs)
        and all(3 * part.crop.pixels <= TRAY_BYTES for part in task.cut.parts)
        for task in tasks
    )

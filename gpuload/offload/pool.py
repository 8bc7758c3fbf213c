"""Which tasks go to a process, and what happens when one fails."""

import logging
import os
import sys
import threading
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress

from gpuload._common.errors import BadVideoError
from gpuload._common.watch import Watch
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


class DecodingProcesses:
    """An epoch's threads borrow one for each task. With or without it, the pixels are the same.

    So there are only as many as the tasks that run at once, however many threads there are.
    """

    def __init__(self, threads: int, steps: int, watch: Watch) -> None:
        self._most = _most_processes() if threads else 0
        self._stopping, self._process_ids = watch.stopping, watch.process_ids
        self._patience_s = _PATIENCE_S
        self._losses_left = _LOSSES_A_THREAD * threads
        self._steps, self._noted_steps, self._noted_packets = steps, 0, 0
        self._is_worthwhile = False
        self._lock = threading.Lock()
        self._running: set[DecodingProcess] = set()
        self._idle: list[DecodingProcess] = []

    def note_step(self, cuts: Iterable[Cut]) -> None:
        """The steps that have been planned so far tell how much the whole epoch will decode."""
        self._noted_steps += 1
        self._noted_packets += sum(span.stop - span.first for cut in cuts for span in cut.spans)
        if self._noted_packets / self._noted_steps * self._steps > _LEAST_PACKETS:
            self._is_worthwhile = True

    def decode(self, backend: Backend, tasks: Sequence[DecodeTask]) -> Generator[Frames]:
        """Do as ``backend.decode`` does, but the frames may start again from the first."""
        process = self._borrow(backend) if _can_be_sent(backend, tasks) else None
        try:
            if process and self._is_ready(process):
                yield from self._decode_in(process, backend, tasks)
            else:
                yield from backend.decode(tasks)
        finally:
            if process in self._running:
                self._idle.append(process)

    def stop(self) -> None:
        """A process that is being started just now is killed when its thread ends."""
        processes, self._running, self._idle = self._running.copy(), set(), []
        self._process_ids.clear()
        for process in processes:
            process.kill()
        for process in processes:
            process.wait()

    def _borrow(self, backend: Backend) -> DecodingProcess | None:
        try:
            with self._lock:
                with suppress(IndexError):
                    return self._idle.pop()
                if self._is_worthwhile and len(self._running) < self._most:
                    process = DecodingProcess(backend, self._stopping)
                    self._running.add(process)
                    self._process_ids.add(process.id)
                    return process
        except OSError as error:
            self._note_loss(str(error))
        return None

    def _is_ready(self, process: DecodingProcess) -> bool:
        try:
            return process.is_ready(self._patience_s)
        except OSError as error:
            self._end(process)
            self._note_loss(str(error))
            return False

    def _decode_in(
        self, process: DecodingProcess, backend: Backend, tasks: Sequence[DecodeTask]
    ) -> Generator[Frames]:
        try:
            failure = yield from process.decode(backend, *tasks)
        except OSError as error:
            self._end(process)
            failure = str(error)
        except BaseException:  # It was left in the middle of the task.
            self._end(process)
            raise
        if not failure:
            return
        if process.has_crashed:  # The same packets would crash the training process too.
            self._patience_s = _PATIENCE_AFTER_A_CRASH_S
            raise BadVideoError(
                f"{backend.name} crashed on it. Unless memory ran out, replace the file."
            )
        yield from backend.decode(tasks)  # If the file is at fault, this raises.
        self._end(process)
        self._note_loss(failure)

    def _end(self, process: DecodingProcess) -> None:
        self._process_ids.discard(process.id)
        process.kill()
        process.wait()
        self._running.discard(process)

    def _note_loss(self, why: str) -> None:
        if self._stopping.is_set():
            raise CancelledError
        self._losses_left -= 1
        if self._losses_left > 0:
            _log.info("A decoding process failed, and another will be started: %s.", why)
        elif self._most:
            self._most = 0
            _log.warning(
                "gpuload starts no more decoding processes in this epoch, as they keep failing "
                "(%s). Threads give the same batches, but can slow a training loop.",
                why,
            )


def _most_processes() -> int:
    """They may take at most a quarter of the open files that ``ulimit -n`` still allows."""
    # In a frozen program, sys.executable is that program, and not Python.
    has_python = bool(sys.executable) and not getattr(sys, "frozen", False)
    if not (has_python and hasattr(os, "memfd_create")):
        return 0
    spare = os.sysconf("SC_OPEN_MAX")
    with suppress(OSError):  # A sandbox may have no /proc.
        spare -= len(os.listdir("/proc/self/fd"))
    return spare // 4 // _FILES_A_PROCESS


def _can_be_sent(backend: Backend, tasks: Sequence[DecodeTask]) -> bool:
    """A GOP that is too long to hold is read as it is decoded, and a process reads no file."""
    return isinstance(backend, HostBackend) and all(
        not any(run.rest for run in task.runs)
        and all(3 * part.crop.pixels <= TRAY_BYTES for part in task.cut.parts)
        for task in tasks
    )

"""Which tasks go to a process, and what happens when one fails."""

import logging
import os
import sys
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError

from gpuload._common.errors import BadVideoError
from gpuload.decode.base import Backend, Frames, HostBackend
from gpuload.fetch.types import DecodeTask
from gpuload.offload.process import DecodingProcess
from gpuload.offload.tray import TRAY_BYTES

_log = logging.getLogger("gpuload")

_PACKETS_BEFORE_A_START = 500
"""A thread decodes so many itself, so that a short epoch does not pay for starting a process."""
_PATIENCE_S = 0
"""How long a task waits for a process that is starting, before its thread decodes it instead."""
_LOSSES_A_THREAD = 3


class _Own(threading.local):
    process: DecodingProcess | None = None
    packets = 0


class DecodingProcesses:
    """Each of an epoch's decoding threads gets one. With or without it, the pixels are the same."""

    def __init__(self, threads: int, stopping: threading.Event) -> None:
        # In a frozen program, sys.executable is that program, and not Python.
        has_python = bool(sys.executable) and not getattr(sys, "frozen", False)
        self._may_start = threads > 0 and has_python and hasattr(os, "memfd_create")
        self._stopping = stopping
        self._losses_left = _LOSSES_A_THREAD * threads
        self._own = _Own()
        self._running: set[DecodingProcess] = set()

    def decode(self, backend: Backend, tasks: Sequence[DecodeTask]) -> Generator[Frames]:
        """Do as ``backend.decode`` does, but the frames may start again from the first."""
        process = self._ready_process(backend, *tasks) if _can_be_sent(backend, tasks) else None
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

    def _ready_process(self, backend: Backend, task: DecodeTask) -> DecodingProcess | None:
        own = self._own
        own.packets += sum(len(run.packets) for run in task.runs)
        try:
            if not own.process and self._may_start and own.packets > _PACKETS_BEFORE_A_START:
                own.process = DecodingProcess(backend, self._stopping)
                self._running.add(own.process)
            if own.process and own.process.is_ready(_PATIENCE_S):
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


def _can_be_sent(backend: Backend, tasks: Sequence[DecodeTask]) -> bool:
    """A GOP that is too long to hold is read as it is decoded, and a process reads no file."""
    return isinstance(backend, HostBackend) and all(
        not any(run.rest for run in task.runs)
        and all(3 * part.crop.pixels <= TRAY_BYTES for part in task.cut.parts)
        for task in tasks
    )

"""Decoding one epoch's batches ahead of the loop that takes them."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from typing import NamedTuple

from gpuload.backends import Backend
from gpuload.batch import Batch, Canvas, PixelFormat, assemble
from gpuload.cut import Piece, split
from gpuload.loader.prepare import Prepared
from gpuload.loader.workers import Workers
from gpuload.plan import PlannedClip


class _Started(NamedTuple):
    rows: list[PlannedClip]
    canvas: Canvas
    waits: list[Callable[[], None]]


class ReadAhead:
    """Gives batches in the plan's order. Each task has its own place in its batch to write to,
    so neither order nor content depends on the threads.
    """

    def __init__(
        self,
        plan: Iterator[list[PlannedClip]],
        prepared: Prepared,
        pixels: PixelFormat,
        *,
        threads: int,
        prefetch: int,
    ) -> None:
        self._plan = plan
        self._prepared = prepared
        self._pixels = pixels
        self._prefetch = prefetch
        self._workers = Workers(threads)
        self._started: deque[_Started] = deque()

    def take(self) -> Batch | None:
        """Return the next batch, with ``prefetch`` more under way, or ``None`` at the end."""
        self._require_open()
        for rows in islice(self._plan, self._prefetch + 1 - len(self._started)):
            self._started.append(self._start(rows))
        if not self._started:
            return None
        rows, canvas, waits = self._started.popleft()
        for wait in waits:
            wait()
        self._require_open()  # Stopped tasks leave their frames blank.
        return assemble(rows, canvas.finish(self._prepared.device), self._pixels)

    def close(self) -> None:
        self._workers.stop()
        self._started.clear()
        self._prepared.router.release()

    def _require_open(self) -> None:
        if self._workers.stopping.is_set():
            raise RuntimeError("The loader was closed during this epoch. Start a new loop.")

    def _start(self, rows: list[PlannedClip]) -> _Started:
        canvas = Canvas(rows)
        pieces: dict[Backend, list[Piece]] = {}
        for number, row in enumerate(rows):
            pieces.setdefault(self._prepared.backends[row.index], []).extend(split(row, number))
        waits = [
            self._workers.submit(partial(_decode, backend, group, canvas, self._workers.stopping))
            for backend, own in pieces.items()
            for group in backend.group(own)
        ]
        return _Started(rows, canvas, waits)


def _decode(
    backend: Backend, pieces: Sequence[Piece], canvas: Canvas, stopping: threading.Event
) -> None:
    with closing(backend.decode(pieces)) as parts:
        for part in parts:
            if stopping.is_set():
                return
            canvas.add(part)

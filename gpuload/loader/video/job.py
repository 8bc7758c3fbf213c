"""The work of making one batch of video."""

import threading
import time
from collections.abc import Hashable, Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple

import torch

from gpuload._common.workers import Workers
from gpuload.batch import Canvas
from gpuload.clips import Clip
from gpuload.clips.errors import ClipError, as_clip_error, without_traceback
from gpuload.decode import Backend, Router
from gpuload.fetch import Piece, seconds_reading, split
from gpuload.index import VideoIndex
from gpuload.loader.video.prepare import Prepared
from gpuload.plan import Batching, PlannedClip, Planner


class Outcome(NamedTuple):
    rows: list[PlannedClip]
    """Those that were decoded."""
    video: torch.Tensor | None
    """Their frames, as padded uint8."""
    errors: dict[int, ClipError]
    """For the others, by position."""


class VideoJob:
    """Plans a batch's rows and starts decoding them. Each task has its own place in the batch
    to write to, so neither order nor content depends on the threads.
    """

    def __init__(
        self,
        clips: Sequence[Clip],
        planner: Planner,
        prepared: Prepared,
        batching: Batching,
        epoch: int,
        workers: Workers,
        positions: list[int],
    ) -> None:
        self._positions = positions
        self._errors = {n: prepared.errors[n] for n in positions if n in prepared.errors}
        self._rows: list[PlannedClip] = []
        alike: dict[tuple[Backend, VideoIndex, Hashable], dict[int, PlannedClip]] = {}
        for position in (n for n in positions if n not in prepared.errors):
            clip = clips[position]
            file = prepared.files[clip.path]
            try:
                with as_clip_error(clip):
                    index = file.index()
            except ClipError as error:
                self._errors[position] = without_traceback(error)
                continue
            row = planner.row(clip, index, position, epoch)
            backend = prepared.router.routes[file].backends[0]
            key = backend, index, backend.sharing_key(row)
            alike.setdefault(key, {})[len(self._rows)] = row
            self._rows.append(row)

        pieces: dict[Backend, list[Piece]] = {}
        for (backend, index, _), rows in alike.items():
            row = next(iter(rows.values()))
            file = prepared.files[row.clip.path]
            limits = backend.step_limits(file.stream, row.crop.y.length * row.crop.x.length)
            pieces.setdefault(backend, []).extend(split(rows, file, index, limits))

        self._canvas = Canvas(self._rows, batching.pad_to_multiple_of, prepared.lane)
        painter = _Painter(self._canvas, prepared.router, workers.stopping)
        self._waits = [
            workers.submit(partial(painter.timed, backend, group))
            for backend, own in pieces.items()
            for group in backend.group(own)
        ]

    def wait(self) -> dict[str, float]:
        """Wait for the decoding, and return the seconds that the threads spent in each stage."""
        work_s = {"read": 0.0, "decode": 0.0}
        while self._waits:  # With no threads, a wait holds its pieces, and they their packets.
            errors, read_s, decode_s = self._waits.pop(0)()
            self._errors = {self._rows[n].position: e for n, e in errors.items()} | self._errors
            work_s["read"] += read_s
            work_s["decode"] += decode_s
        return work_s

    def outcome(self) -> Outcome:
        errors = self._errors
        good = [number for number, row in enumerate(self._rows) if row.position not in errors]
        return Outcome(
            [self._rows[number] for number in good],
            self._canvas.finish(good) if good else None,
            {position: errors[position] for position in self._positions if position in errors},
        )


class _Painter(NamedTuple):
    """Decodes pieces onto a canvas, and gives an error for each row that no backend can decode."""

    canvas: Canvas
    router: Router
    stopping: threading.Event

    def timed(
        self, backend: Backend, pieces: Sequence[Piece]
    ) -> tuple[dict[int, ClipError], float, float]:
        """Also return the seconds spent reading and decoding."""
        start, read_before_s = time.perf_counter(), seconds_reading()
        errors = self._paint(backend, pieces)
        read_s = seconds_reading() - read_before_s
        return errors, read_s, time.perf_counter() - start - read_s

    def _paint(self, backend: Backend, pieces: Sequence[Piece]) -> dict[int, ClipError]:
        # A group fails as a whole, and does not say for which piece.
        if len(pieces) > 1 and self._attempt(backend, pieces) is None:
            return {}
        errors: dict[int, ClipError] = {}
        for piece in pieces:
            if error := self._paint_alone(piece):
                errors.setdefault(piece.row, error)
        return errors

    def _paint_alone(self, piece: Piece) -> ClipError | None:
        first, *others = self.router.routes[piece.file].backends
        if (first_error := self._attempt(first, [piece])) is None:
            return None
        error: ClipError | None = first_error
        for backend in others:
            if (error := self._attempt(backend, [piece])) is None:
                if not self.stopping.is_set():
                    self.router.rescued(piece.file, first, first_error)
                break
        return error

    def _attempt(self, backend: Backend, pieces: Sequence[Piece]) -> ClipError | None:
        if self.stopping.is_set():
            return None
        try:
            with as_clip_error(pieces[0].clip), closing(backend.decode(pieces)) as parts:
                for part in parts:
                    if self.stopping.is_set():
                        break
                    self.canvas.add(part)
        except ClipError as error:
            return without_traceback(error)
        return None

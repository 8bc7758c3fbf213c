"""The work of making one batch."""

import threading
import time
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple

import torch

from gpuload.backends import Backend
from gpuload.batch import Canvas
from gpuload.clips import Clip
from gpuload.cut import Piece, seconds_reading, split
from gpuload.errors import ClipError, blame
from gpuload.loader.prepare import Prepared
from gpuload.loader.workers import Workers
from gpuload.plan import Batching, PlannedClip, Planner


class Outcome(NamedTuple):
    rows: list[PlannedClip]
    """Those that were decoded."""
    video: torch.Tensor | None
    """Their frames, as padded uint8."""
    errors: dict[int, ClipError]
    """For the others, by position."""


class BatchJob:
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
        self._device = prepared.device
        self._errors = {n: prepared.errors[n] for n in positions if n in prepared.errors}
        self._rows: list[PlannedClip] = []
        pieces: dict[tuple[Backend, ...], list[Piece]] = {}
        for position in (n for n in positions if n not in prepared.errors):
            clip = clips[position]
            file, backends = prepared.files[clip.path]
            try:
                with blame(clip):
                    index = file.index()
            except ClipError as error:
                self._errors[position] = error.bare()
                continue
            row = planner.row(clip, index, position, epoch)
            pieces.setdefault(backends, []).extend(split(row, file, index, len(self._rows)))
            self._rows.append(row)

        self._canvas = Canvas(self._rows, batching.pad_to_multiple_of)
        self._waits = [
            workers.submit(partial(_timed, backends, group, self._canvas, workers.stopping))
            for backends, own in pieces.items()
            for group in backends[0].group(own)
        ]

    def wait(self) -> dict[str, float]:
        """Wait for the decoding, and return the seconds that the threads spent in each stage."""
        work_s = {"read": 0.0, "decode": 0.0}
        for wait in self._waits:
            errors, read_s, decode_s = wait()
            self._errors = {self._rows[n].position: e for n, e in errors.items()} | self._errors
            work_s["read"] += read_s
            work_s["decode"] += decode_s
        return work_s

    def outcome(self) -> Outcome:
        errors = self._errors
        good = [number for number, row in enumerate(self._rows) if row.position not in errors]
        return Outcome(
            [self._rows[number] for number in good],
            self._canvas.finish(good, self._device) if good else None,
            {position: errors[position] for position in self._positions if position in errors},
        )


def _timed(
    backends: Sequence[Backend], pieces: Sequence[Piece], canvas: Canvas, stopping: threading.Event
) -> tuple[dict[int, ClipError], float, float]:
    start, read_before_s = time.perf_counter(), seconds_reading()
    errors = _decode(backends, pieces, canvas, stopping)
    read_s = seconds_reading() - read_before_s
    return errors, read_s, time.perf_counter() - start - read_s


def _decode(
    backends: Sequence[Backend], pieces: Sequence[Piece], canvas: Canvas, stopping: threading.Event
) -> dict[int, ClipError]:
    """Paint the pieces, and return an error for each row that no backend can decode."""
    try:
        with blame(pieces[0].clip), closing(backends[0].decode(pieces)) as parts:
            for part in parts:
                if stopping.is_set():
                    break
                canvas.add(part)
    except ClipError as error:
        if len(pieces) == len(backends) == 1:
            return {pieces[0].row: error.bare()}
    else:
        return {}
    if len(pieces) == 1:
        return _decode(backends[1:], pieces, canvas, stopping)
    errors: dict[int, ClipError] = {}
    for piece in pieces:  # A group fails as a whole, and does not say for which piece.
        errors = _decode(backends, [piece], canvas, stopping) | errors
    return errors

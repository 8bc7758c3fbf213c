"""The way of one batch of video: plan, fetch, decode, batch."""

import errno
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from torch import Tensor

from gpuload._common.buffers import packet_buffers
from gpuload._common.watch import Watch
from gpuload.batch.batch import Batch
from gpuload.batch.buffer import BatchBuffer, Buffer
from gpuload.clips.errors import ClipError, UnreadClipError
from gpuload.decode.base import Backend
from gpuload.fetch.packets import fetch
from gpuload.fetch.read_ahead import ReadAhead, Wait
from gpuload.fetch.types import Cut
from gpuload.loader.pipeline import Pipeline
from gpuload.loader.reports import Stats, share_wait, waiting
from gpuload.loader.runtime import RuntimeOptions
from gpuload.loader.schedule import RankEpoch
from gpuload.loader.video.decoding import Decoding, Report, Rescues
from gpuload.loader.video.failures import fail_together
from gpuload.loader.video.finishing import filler_video, finished
from gpuload.loader.video.indexing import IndexedClips
from gpuload.loader.video.planning import Planning, PlanRow, shown_early
from gpuload.offload.pool import DecodingProcesses
from gpuload.plan.choosing import Pick
from gpuload.plan.rows import Row
from gpuload.sources.locations import Location, Url
from gpuload.sources.remote import requests_in_flight

_MOST_UNREAD_FILES = 10
"""With more than this many in a row, it is the mount that has failed, and not a sector."""

Outcome = tuple[Pick, Row | ClipError]


class FetchingBatch(NamedTuple):
    planned: list[Row | ClipError]
    fetches: dict[Cut, Wait]
    cuts: dict[Backend, list[Cut]]


class StartedBatch(NamedTuple):
    picks: list[Pick]
    planned: list[Row | ClipError]
    """For each pick, its row, or why it can have none."""
    buffer: Buffer
    decodes: list[Callable[[], Report]]
    """Each waits for one of the workers' tasks."""


class VideoPipeline(Pipeline[StartedBatch]):
    """Some threads plan, some fetch and others decode. The loop's own thread ends each batch."""

    def __init__(
        self,
        clips: IndexedClips,
        epoch: RankEpoch,
        stats: Stats,
        plan_row: PlanRow | None = None,
        runtime: RuntimeOptions | None = None,
    ) -> None:
        runtime = runtime or clips.settings.runtime
        is_remote = runtime.threads > 0 and any(isinstance(own.path, Url) for own in clips.files)
        # A request takes far longer than a decode, so for URLs the fetching runs further ahead.
        self._rows_ahead = 2 * requests_in_flight(runtime.threads) if is_remote else 0
        self._unplanned: deque[list[Pick]] = deque()
        self._fetching: deque[FetchingBatch] = deque()
        watch = Watch(runtime.timeout_s)
        plan_row = plan_row or partial(clips.settings.planner.row, epoch=epoch.number)
        self._planning = Planning(clips, plan_row, watch)
        steps = shown_early(
            self._planning.ahead_of(epoch.steps), self._rows_ahead, self._unplanned.append
        )
        super().__init__(steps, runtime, stats, watch=watch)
        self._clips, self._settings, self._epoch = clips, clips.settings, epoch
        self._read_ahead = ReadAhead(runtime.threads, self._workers.watch, is_remote=is_remote)
        self._processes = DecodingProcesses(runtime.threads, epoch.step_count, watch)
        self._rescues: Rescues = {}
        self._failures = 0
        self._unread_in_a_row: set[Location] = set()

    def _start(self, picks: list[Pick]) -> StartedBatch:
        if not self._fetching:
            self._fetch_next()
        started = self._decode(picks, self._fetching.popleft())
        while self._rows_ahead and self._unplanned and not self._workers.stopping.is_set():
            self._fetch_next()
        return started

    def _fetch_next(self) -> None:
        stopping = self._workers.stopping

        # Plan: choose each row's frames and crop, and work out which packets hold them.
        self._unplanned.popleft()
        planned, requests = self._planning.next_batch()

        # Fetch: read those packets, ahead of the decoders.
        fetches: dict[Cut, Wait] = {}
        cuts: dict[Backend, list[Cut]] = {}
        for backend, request, index in requests:
            wait = self._read_ahead.submit(partial(fetch, request, index, stopping), request.size)
            fetches |= dict.fromkeys(request.cuts, wait)
            cuts.setdefault(backend, []).extend(request.cuts)
        self._fetching.append(FetchingBatch(planned, fetches, cuts))

    def _decode(self, picks: list[Pick], fetching: FetchingBatch) -> StartedBatch:
        clips, stopping = self._clips, self._workers.stopping
        planned, fetches, cuts = fetching
        rows = [row for row in planned if isinstance(row, Row)]

        # Decode: turn them into cropped frames, each written straight into its slot.
        self._processes.note_step(fetches)
        buffer = self._new_buffer(rows)
        index_of, decode = clips.store.index_of, self._processes.decode
        decoding = Decoding(clips.router, index_of, rows, buffer, stopping, self._rescues, decode)
        decodes = [
            self._workers.submit(partial(decoding.run, backend, {c: fetches[c] for c in group}))
            for backend in cuts
            for group in backend.group(cuts[backend])
        ]
        return StartedBatch(picks, planned, buffer, decodes)

    def _new_buffer(self, rows: list[Row]) -> Buffer:
        multiple, layout = self._settings.batching.pad_to_multiple_of, self._settings.pixels.layout
        return BatchBuffer(rows, multiple, self._clips.transfer, layout)

    def _finish(self, started: StartedBatch) -> Batch:
        start = time.perf_counter()
        reports = self._wait_for(started.decodes)
        share_wait(self._stats, time.perf_counter() - start, [r.seconds for r in reports])
        rows, errors = self._sort_out(self._outcomes(started, reports))

        # Batch: convert the frames, and put the mask, the labels and the rest beside them.
        with waiting(self._stats, "batch"):
            batch = finished(self._clips, self._epoch.number, *self._placed(started.buffer, rows))
        batch.errors = errors
        self._stats.clips += sum(row.pick.is_last and not row.pick.view for row in rows)
        self._stats.skipped += len(errors)
        return batch

    def _outcomes(self, started: StartedBatch, reports: list[Report]) -> list[Outcome]:
        failed: dict[Row, ClipError] = {}
        for report in reports:
            failed = report.errors | failed
        for (file, backend), reason in self._rescues.copy().items():
            self._clips.router.move_off(file, backend, reason)
        own = [failed.get(row, row) if isinstance(row, Row) else row for row in started.planned]
        outcomes = fail_together(own, self._settings.batching.views.rows)
        return list(zip(started.picks, outcomes, strict=True))

    def _sort_out(self, outcomes: list[Outcome]) -> tuple[list[Row], list[ClipError]]:
        """Return the rows that were decoded and the others' errors, unless those must be raised."""
        rows, errors, new_errors = [], [], []
        for pick, outcome in outcomes:
            if isinstance(outcome, Row):
                rows.append(outcome)
                self._unread_in_a_row.clear()
                continue
            if pick.view:  # A clip counts once, with its first row.
                continue
            if isinstance(outcome, UnreadClipError):
                self._unread_in_a_row.add(outcome.clip.path)
                if len(self._unread_in_a_row) > _MOST_UNREAD_FILES or _would_recur(outcome):
                    raise outcome
            errors.append(outcome)
            if pick.clip_number not in self._clips.errors:
                new_errors.append(outcome)
        self._failures += len(new_errors)
        self._settings.failures.during_epoch(new_errors, self._failures, self._epoch.world_size)
        return rows, errors

    def _placed(self, buffer: Buffer, rows: list[Row]) -> tuple[Tensor, Sequence[Row | None]]:
        """Return the uint8 video, and each of its rows, or ``None`` for a filler."""
        if rows:
            return buffer.finish(rows), rows
        video = filler_video(self._clips)
        return video, [None] * len(video)

    def _release(self) -> None:
        self._processes.stop()
        self._planning.stop()
        self._read_ahead.stop()
        self._fetching = deque()
        packet_buffers.release()
        self._clips.router.release()
        self._clips.transfer.host_memory.release()


def _would_recur(error: UnreadClipError) -> bool:
    """A server that refuses, is busy or is out of reach is no bad sector, and is not skipped."""
    return isinstance(error.clip.path, Url) and error.errno not in (errno.EIO, errno.ESTALE)

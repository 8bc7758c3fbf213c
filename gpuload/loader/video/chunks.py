"""The way of a batch of chunks, whose rows keep their places and their clips.

Decoding starts at a keyframe, so a short chunk alone would cost far more than its own frames.
Several steps therefore go through the stages as one batch, a pass, in which the chunks of a clip
share their decoding as any rows do that overlap.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from torch import Tensor

from gpuload._common.progress import progress
from gpuload.batch.buffer import Buffer
from gpuload.batch.chunks import ChunkBuffers
from gpuload.clips.errors import ClipError
from gpuload.loader.reports import Stats
from gpuload.loader.schedule import RankEpoch
from gpuload.loader.video.decoding import Report
from gpuload.loader.video.finishing import blank_video
from gpuload.loader.video.indexing import IndexedClips
from gpuload.loader.video.pipeline import Outcome, StartedBatch, VideoPipeline
from gpuload.plan.choosing import Pick
from gpuload.plan.chunks import chunk_shape, in_rows
from gpuload.plan.rows import ChunkRows, Row

_PASS_FRAMES, _PASS_BYTES = 32, 256 << 20
"""A pass has this many frames of each row, if they fit in these bytes."""


def steps_in_a_pass(clips: IndexedClips) -> int:
    """It is at least ``prefetch``, and 1 if no batch is made ahead or there are no chunks."""
    batching, runtime = clips.settings.batching, clips.settings.runtime
    if not (batching.chunk_frames and runtime.threads and runtime.prefetch):
        return 1
    fitting = _PASS_BYTES // (3 * math.prod(chunk_shape(batching, clips.extents)))
    return max(min(math.ceil(_PASS_FRAMES / batching.chunk_frames), fitting), runtime.prefetch)


class _Passes:
    """Joins steps into passes, ahead of the loop but in its thread."""

    def __init__(self) -> None:
        self.failed: set[int] = set()
        """The numbers of the clips that are played no further."""
        self.sizes: deque[list[int]] = deque()
        """For each pass that is under way, how many picks each of its steps has."""
        self.replays = 0
        """How many of the next steps the loop has had before it was resumed."""

    def of(self, epoch: RankEpoch, count: int, *, replay: bool) -> Iterator[list[Pick]]:
        steps = chain(self._counted(epoch.played) if replay else (), epoch.steps)
        while together := list(islice(steps, count)):
            kept = [[p for p in picks if p.clip_number not in self.failed] for picks in together]
            self.sizes.append([len(picks) for picks in kept])
            yield [pick for picks in kept for pick in picks]

    def _counted(self, played: Iterable[list[Pick]]) -> Iterator[list[Pick]]:
        for picks in progress(played, "Finding the clips that had failed", "batch", delay_s=2):
            self.replays += 1
            yield picks


class ChunkPipeline(VideoPipeline):
    def __init__(self, clips: IndexedClips, epoch: RankEpoch, stats: Stats) -> None:
        settings = clips.settings
        self._shape = chunk_shape(settings.batching, clips.extents)
        self._rows = ChunkRows(settings.planner, epoch.number)
        self._passes = _Passes()
        self._due: deque[StartedBatch] = deque()
        """The steps that are left of the present pass."""
        self._reports: list[Report] = []
        # A state is the same on every rank, and so cannot say which of a rank's clips had failed.
        # Decoding again what was played of the present ones finds that out.
        together = steps_in_a_pass(clips)
        passes = self._passes.of(epoch, together, replay=settings.failures.skips)
        epoch = epoch._replace(steps=passes, step_count=math.ceil(epoch.step_count / together))
        runtime = replace(settings.runtime, prefetch=min(settings.runtime.prefetch, 1))
        super().__init__(clips, epoch, stats, self._rows.row, runtime)

    def _new_buffer(self, rows: list[Row]) -> Buffer:
        return ChunkBuffers(rows, self._shape, self._clips.transfer, self._settings.pixels.layout)

    def _next_started(self) -> StartedBatch:
        started = self._next_step()
        while self._passes.replays:
            self._passes.replays -= 1
            self._sort_out(self._outcomes(started, self._wait_for(started.decodes)))
            started = self._next_step()
        return started

    def _next_step(self) -> StartedBatch:
        """The steps of a pass share its list of waits, which the first of them empties."""
        if not self._due:
            whole, first = super()._next_started(), 0
            for size in self._passes.sizes.popleft():
                own = slice(first, first + size)
                self._due.append(whole._replace(picks=whole.picks[own], planned=whole.planned[own]))
                first += size
        return self._due.popleft()

    def _outcomes(self, started: StartedBatch, reports: list[Report]) -> list[Outcome]:
        """Leave out the chunks that were started before their clip was known to have failed."""
        self._reports, failed = reports or self._reports, self._passes.failed
        outcomes = super()._outcomes(started, self._reports)
        kept = [(pick, own) for pick, own in outcomes if pick.clip_number not in failed]
        failed.update(pick.clip_number for pick, own in kept if isinstance(own, ClipError))
        for pick, _ in outcomes:
            if pick.clip_number in failed or pick.is_last:
                self._rows.forget(pick)
        return kept

    def _placed(self, buffer: Buffer, rows: list[Row]) -> tuple[Tensor, Sequence[Row | None]]:
        by_pick = {row.pick: row for row in rows}
        placed = [by_pick[pick] if pick else None for pick in in_rows(by_pick, self._shape[0])]
        return buffer.finish(rows) if rows else blank_video(self._clips, *self._shape), placed

    def _release(self) -> None:
        self._due = deque()
        super()._release()

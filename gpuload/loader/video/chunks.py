"""The way of a batch of chunks, whose rows keep their places and their clips."""

from gpuload.batch.batch import Batch
from gpuload.batch.buffer import BatchBuffer
from gpuload.clips.errors import ClipError
from gpuload.loader.reports import Stats
from gpuload.loader.schedule import RankEpoch
from gpuload.loader.video.decoding import Report
from gpuload.loader.video.indexing import IndexedClips
from gpuload.loader.video.pipeline import Outcome, StartedBatch, VideoPipeline
from gpuload.plan.chunks import chunk_shape, in_rows
from gpuload.plan.rows import ChunkRows, Row


class ChunkPipeline(VideoPipeline):
    def __init__(self, clips: IndexedClips, epoch: RankEpoch, stats: Stats) -> None:
        self._shape = chunk_shape(clips.settings.batching, clips.extents)
        self._rows = ChunkRows(clips.settings.planner, epoch.number)
        self._failed: set[int] = set()
        steps = ([p for p in picks if p.clip_number not in self._failed] for picks in epoch.steps)
        super().__init__(clips, epoch._replace(steps=steps), stats, self._rows.row)

    def _outcomes(self, started: StartedBatch, reports: list[Report]) -> list[Outcome]:
        """Leave out the chunks that were started before their clip was known to have failed."""
        outcomes = super()._outcomes(started, reports)
        kept = [(pick, own) for pick, own in outcomes if pick.clip_number not in self._failed]
        self._failed.update(pick.clip_number for pick, own in kept if isinstance(own, ClipError))
        for pick, _ in outcomes:
            if pick.clip_number in self._failed or pick.is_last:
                self._rows.forget(pick)
        return kept

    def _batch(self, buffer: BatchBuffer, rows: list[Row]) -> Batch:
        by_pick = {row.pick: row for row in rows}
        placed = [by_pick[pick] if pick else None for pick in in_rows(by_pick, self._shape[0])]
        decoded = buffer.finish(rows) if rows else self._blank(0, 0, 0, 0)
        if [*decoded.shape[:2], *decoded.shape[3:]] == self._shape:
            return self._assemble(decoded, placed)  # Most batches are full, and are not copied.
        video = self._blank(*self._shape)
        places = [place for place, row in enumerate(placed) if row]
        for place, pixels in zip(places, decoded, strict=True):
            video[place][tuple(map(slice, pixels.shape))] = pixels
        return self._assemble(video, placed)

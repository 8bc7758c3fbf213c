"""Running a video loader's stages: once to prepare, and then for each batch."""

from gpuload._common.workers import Workers
from gpuload.batch import Batch, assemble, filler
from gpuload.loader.devices import settle_device
from gpuload.loader.epochs import Epochs
from gpuload.loader.reports import Description, Stats, waiting
from gpuload.loader.schedule import Schedule
from gpuload.loader.video.job import Outcome, VideoJob
from gpuload.loader.video.prepare import announce, prepare
from gpuload.loader.video.settings import Settings


class VideoEpochs(Epochs[Outcome]):
    """Making one indexes the files, and settles the device, the backends and the rank."""

    def __init__(self, settings: Settings, schedule: Schedule, stats: Stats) -> None:
        super().__init__(settings.delivery, schedule, stats)
        self._settings = settings
        with waiting(stats, "index"):
            device = settle_device(settings.delivery.device)
            prepared = prepare(settings, device, self._threads)
        errors = [prepared.errors[position] for position in sorted(prepared.errors)]
        settings.failures.before_epochs(errors, len(settings.clips))
        self._prepared = prepared
        with waiting(stats, "plan"):
            schedule.settle(prepared.extents)
            self._check_plan()
        announce(prepared, settings.planner)

    def describe(self) -> Description:
        prepared, deal = self._prepared, self._schedule.deal()
        frames, padding_share = deal.frames(prepared.extents[:, 0])
        places = deal.shapes[:, 0] * deal.shapes[:, 1]
        largest = self._largest_batch_bytes()
        rows, _, height, width = deal.shapes.max(axis=0, initial=0).tolist()
        decode_bytes = prepared.router.peak_bytes(rows, int(places.max(initial=0)), height * width)
        # The loop still holds a batch while it waits for the next, which is converted from uint8.
        itemsize = self._settings.pixels.dtype.itemsize
        ahead = (self._delivery.prefetch + (itemsize > 1)) * (largest // itemsize)
        return Description(
            clips=len(self._settings.clips),
            batches=self._schedule.steps,
            device=prepared.lane.device,
            frames=frames,
            padding_share=padding_share,
            largest_batch_bytes=largest,
            decode_bytes=decode_bytes,
            peak_bytes=decode_bytes + ahead + 2 * largest,
            reasons=prepared.router.reasons(),
            overlong=prepared.overlong,
            clamped=prepared.clamped,
            unreadable=len(prepared.errors),
        )

    def _check_plan(self) -> None:
        self._largest_batch_bytes()

    def _job(self, epoch: int, workers: Workers, positions: list[int]) -> VideoJob:
        clips, planner = self._settings.clips, self._settings.planner
        batching = self._schedule.batching
        return VideoJob(clips, planner, self._prepared, batching, epoch, workers, positions)

    def _count_failures(self, made: Outcome, failed: int) -> int:
        new = [error for n, error in made.errors.items() if n not in self._prepared.errors]
        failed += len(new)
        self._settings.failures.during_epoch(new, failed, self._schedule.ranks.world_size)
        return failed

    def _batch(self, made: Outcome) -> Batch:
        settings, extents = self._settings, self._prepared.extents
        if made.video is None:
            size = extents[extents[:, 0].argmax(), 1:].clip(1).tolist()
            label = settings.clips[0].label
            batch = filler(label, size, settings.pixels.dtype, self._prepared.lane.device)
        else:
            batch = assemble(made.rows, made.video, settings.pixels)
        batch.errors = list(made.errors.values())
        self._stats.skipped += len(batch.errors)
        return batch

    def _release(self) -> None:
        self._prepared.router.release()
        self._prepared.lane.host.release()

    def _largest_batch_bytes(self) -> int:
        """Of the next epoch. Raises if that is more than the limit."""
        limit, deal = self._settings.max_batch_bytes, self._schedule.deal()
        sizes = deal.shapes.prod(axis=1, dtype=float) * 3 * self._settings.pixels.dtype.itemsize
        if sizes.max(initial=0) <= limit:
            return int(sizes.max(initial=0))
        worst = int(sizes.argmax())
        rows, steps, height, width = deal.shapes[worst].tolist()
        members = deal.batches[worst]
        longest = int(members[self._prepared.extents[members, 0].argmax()])
        raise ValueError(
            f"A batch of shape {[rows, steps, 3, height, width]} takes {sizes[worst]:,.0f} bytes, "
            f"more than max_batch_bytes={limit:,}. Its longest clip is number {longest}, in "
            f"{self._settings.clips[longest].path}. Set or lower frame_budget or size, "
            "or raise max_batch_bytes."
        )

"""Running a video loader's stages: once to prepare, and then for each epoch."""

import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from gpuload.backends import BackendName, Router
from gpuload.batch import Batch, PixelFormat, assemble, filler
from gpuload.clips import ClipSet
from gpuload.index import IndexStore
from gpuload.loader.devices import settle_device
from gpuload.loader.failures import FailurePolicy
from gpuload.loader.jobs import BatchJob, Outcome
from gpuload.loader.prepare import announce, prepare
from gpuload.loader.read_ahead import ReadAhead
from gpuload.loader.reports import Description, Stats, waiting
from gpuload.loader.schedule import Schedule
from gpuload.loader.workers import default_threads
from gpuload.plan import Deal, Planner


@dataclass(frozen=True, slots=True)
class Settings:
    """A loader's options, checked."""

    clips: ClipSet
    planner: Planner
    pixels: PixelFormat
    failures: FailurePolicy
    backend: BackendName
    device: torch.device | None
    num_workers: int | None
    prefetch: int
    index_dir: Path | None
    max_frame_pixels: int
    max_batch_bytes: int
    max_decode_bytes: int
    transform: Callable[[Batch], Any] | None


class Epochs:
    """Making one indexes the files, and settles the device, the backends and the rank."""

    def __init__(self, settings: Settings, schedule: Schedule, stats: Stats) -> None:
        self._settings, self._schedule, self._stats = settings, schedule, stats
        self._threads = default_threads() if settings.num_workers is None else settings.num_workers
        self._running: weakref.WeakSet[ReadAhead] = weakref.WeakSet()
        with waiting(stats, "index"):
            device = settle_device(settings.device)
            store = IndexStore(settings.index_dir, settings.max_frame_pixels)
            router = Router(
                settings.backend,
                device,
                max_decode_bytes=settings.max_decode_bytes,
                threads=self._threads,
            )
            prepared = prepare(
                settings.clips, settings.planner, store, router, device, self._threads
            )
        errors = [prepared.errors[position] for position in sorted(prepared.errors)]
        settings.failures.before_epochs(errors, len(settings.clips))
        self._prepared = prepared
        with waiting(stats, "plan"):
            schedule.settle(prepared.extents)
            self._largest_batch_bytes(schedule.deal())
        announce(prepared, settings.planner, store)

    def mean_batch_size(self) -> float:
        schedule = self._schedule
        batches = schedule.steps * schedule.ranks.world_size
        if schedule.batching.drop_last:
            return float(schedule.batching.rows)
        return max(len(self._settings.clips) - len(self._prepared.errors), 1) / batches

    def describe(self) -> Description:
        prepared, deal = self._prepared, self._schedule.deal()
        frames = int(prepared.extents[deal.batches.order, 0].sum())
        places = deal.shapes[:, 0] * deal.shapes[:, 1]
        largest = self._largest_batch_bytes(deal)
        rows, _, height, width = deal.shapes.max(axis=0, initial=0).tolist()
        decode_bytes = prepared.router.peak_bytes(rows, int(places.max(initial=0)), height * width)
        # The loop still holds a batch while it waits for the next, which is converted from uint8.
        itemsize = self._settings.pixels.dtype.itemsize
        ahead = (self._settings.prefetch + (itemsize > 1)) * (largest // itemsize)
        return Description(
            clips=len(self._settings.clips),
            batches=self._schedule.steps,
            device=prepared.lane.device,
            frames=frames,
            padding_share=1 - frames / int(places.sum()) if len(places) else 0.0,
            largest_batch_bytes=largest,
            decode_bytes=decode_bytes,
            peak_bytes=decode_bytes + ahead + 2 * largest,
            reasons=prepared.router.reasons(),
            overlong=prepared.overlong,
            clamped=prepared.clamped,
            unreadable=len(prepared.errors),
        )

    def run(self) -> Iterator[Any]:
        """Yield the next epoch's batches."""
        settings, schedule, prepared = self._settings, self._schedule, self._prepared
        with waiting(self._stats, "plan"):
            self._largest_batch_bytes(schedule.deal())
            position, batches = schedule.begin()
        read_ahead = ReadAhead(
            partial(
                BatchJob,
                settings.clips,
                settings.planner,
                prepared,
                schedule.batching,
                position.epoch,
            ),
            batches,
            prepared.router.release,
            self._stats,
            threads=self._threads,
            prefetch=settings.prefetch,
        )
        self._running.add(read_ahead)
        failed = 0
        with closing(read_ahead):
            while position.delivered < schedule.steps:
                outcome = read_ahead.take()
                if position.delivered + 1 == schedule.steps:
                    read_ahead.close()  # Trainers stop at len(), and never exhaust an iterator.
                new = [error for n, error in outcome.errors.items() if n not in prepared.errors]
                failed += len(new)
                settings.failures.during_epoch(new, failed, schedule.ranks.world_size)
                batch = self._deliverable(outcome)
                del outcome  # Or its uint8 frames would stay beside the float ones.
                schedule.advance(position)
                start = time.perf_counter()
                try:
                    yield batch
                finally:
                    self._stats.working_s += time.perf_counter() - start
                del batch
        schedule.finish(position)

    def close(self) -> None:
        for read_ahead in list(self._running):
            read_ahead.close()

    def _deliverable(self, outcome: Outcome) -> Any:
        settings, stats, extents = self._settings, self._stats, self._prepared.extents
        with waiting(stats, "batch"):
            if outcome.video is None:
                size = extents[extents[:, 0].argmax(), 1:].clip(1).tolist()
                label = settings.clips[0].label
                batch = filler(label, size, settings.pixels.dtype, self._prepared.lane.device)
            else:
                batch = assemble(outcome.rows, outcome.video, settings.pixels)
        batch.errors = list(outcome.errors.values())
        stats.batches += 1
        stats.clips += len(outcome.rows)
        stats.frames += int(batch.lengths.sum())
        stats.skipped += len(batch.errors)
        if settings.transform is None:
            return batch
        with waiting(stats, "transform"):
            return settings.transform(batch)

    def _largest_batch_bytes(self, deal: Deal) -> int:
        """Raises if that is more than the limit."""
        limit = self._settings.max_batch_bytes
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

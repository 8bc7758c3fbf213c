"""Running any loader's epochs: reading ahead, counting, and stopping."""

import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import torch

from gpuload._common import checks
from gpuload._common.workers import Workers, default_threads
from gpuload.batch import Padded
from gpuload.loader.read_ahead import Job, ReadAhead
from gpuload.loader.reports import Description, Stats, waiting
from gpuload.loader.schedule import Schedule

Made = TypeVar("Made")
"""What the threads make of one batch."""


@dataclass(frozen=True, slots=True)
class Delivery:
    """The options that say how batches reach the loop."""

    device: torch.device | None
    num_workers: int | None
    prefetch: int
    transform: Callable[[Any], Any] | None

    def __post_init__(self) -> None:
        checks.integer("num_workers", self.num_workers, minimum=0, optional=True)
        checks.integer("prefetch", self.prefetch, minimum=0)
        valid = self.transform is None or callable(self.transform)
        checks.require(valid, "transform", self.transform, "a function of a Batch, or None")

    def threads(self) -> int:
        return default_threads() if self.num_workers is None else self.num_workers


class Epochs(ABC, Generic[Made]):
    """Making one opens the files, and settles the device and the schedule."""

    def __init__(self, delivery: Delivery, schedule: Schedule, stats: Stats) -> None:
        self._delivery, self._schedule, self._stats = delivery, schedule, stats
        self._threads = delivery.threads()
        self._running: weakref.WeakSet[ReadAhead[Made]] = weakref.WeakSet()

    @abstractmethod
    def describe(self) -> Description:
        """Say what the next epoch will do."""

    @abstractmethod
    def _job(self, epoch: int, workers: Workers, positions: list[int]) -> Job[Made]:
        """Start making the batch of these rows. There are none if they have run out."""

    @abstractmethod
    def _batch(self, made: Made) -> Padded:
        """Finish a batch, in the loop's thread."""

    def _check_plan(self) -> None:
        """Raise if the next epoch must not start."""

    def _count_failures(self, made: Made, failed: int) -> int:
        """Add a batch's to those that the epoch has had, and raise if they are too many."""
        return failed

    def _release(self) -> None:
        """Free what the jobs of an epoch have used."""

    def run(self) -> Iterator[Any]:
        """Yield the next epoch's batches."""
        schedule = self._schedule
        with waiting(self._stats, "plan"):
            self._check_plan()
            position, batches = schedule.begin()
        read_ahead = ReadAhead(
            partial(self._job, position.epoch),
            batches,
            self._release,
            self._stats,
            threads=self._threads,
            prefetch=self._delivery.prefetch,
        )
        self._running.add(read_ahead)
        failed = 0
        with closing(read_ahead):
            while position.delivered < schedule.steps:
                made = read_ahead.take()
                if position.delivered + 1 == schedule.steps:
                    read_ahead.close()  # Trainers stop at len(), and never exhaust an iterator.
                failed = self._count_failures(made, failed)
                batch = self._deliverable(made)
                del made  # Or its uint8 frames would stay beside the float ones.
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

    def _deliverable(self, made: Made) -> Any:
        stats = self._stats
        with waiting(stats, "batch"):
            batch = self._batch(made)
        stats.batches += 1
        stats.clips += int(batch.lengths.count_nonzero())
        stats.frames += int(batch.lengths.sum())
        if self._delivery.transform is None:
            return batch
        with waiting(stats, "transform"):
            return self._delivery.transform(batch)

"""All that a loader does once it has its options, whatever it loads."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from copy import deepcopy
from functools import cached_property
from typing import Any, ClassVar, Generic, Self, TypeVar

from gpuload.loader.pipeline import Pipeline
from gpuload.loader.reports import Description, Stats, waiting
from gpuload.loader.runtime import RuntimeOptions
from gpuload.loader.schedule import RankEpoch, Schedule
from gpuload.loader.state import Identity
from gpuload.plan.epochs import EpochPlan

Opened = TypeVar("Opened")
"""What a loader finds out about its files, at its first use."""


class Loader(ABC, Generic[Opened]):
    """Not a ``DataLoader``, so Lightning and Accelerate leave its sharing among ranks alone."""

    batch_sampler = None
    """Lightning looks for this beside :attr:`sampler`."""
    _new_stats: ClassVar[type[Stats]] = Stats

    def __init__(self, schedule: Schedule, runtime: RuntimeOptions) -> None:
        self._schedule = schedule
        self._runtime = runtime
        self._stats = self._new_stats()
        self._opened: Opened | None = None
        self._running: set[Pipeline[Any]] = set()

    def __len__(self) -> int:
        """The number of batches that this rank takes, in every epoch."""
        self._prepare()
        return self._schedule.steps

    def __iter__(self) -> Iterator[Any]:
        """Return an iterator, which takes the next epoch at its first ``next()``."""
        return self._run_epoch(self._prepare())

    @property
    def mean_batch_size(self) -> float:
        """Divide a loss that is summed over clips by this, and every clip weighs the same."""
        self._prepare()
        return self._schedule.mean_batch_size()

    @property
    def sampler(self) -> Self:
        """The loader itself, for code that calls ``loader.sampler.set_epoch()``."""
        return self

    def set_epoch(self, epoch: int) -> None:
        """Set the epoch that the next loop takes. Without this, loops count up from 0.

        Setting the epoch of a restored state keeps the restored position.
        """
        self._schedule.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Return how far the loop has got, as a few JSON values. It is the same on every rank."""
        return self._schedule.save(self._identity)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Make the next loop go on from a state that has the same clips and options."""
        self._schedule.restore(state_dict, self._identity)

    def describe(self) -> Description:
        """Say what the next epoch will do, without loading it."""
        return self._describe(self._prepare(), self._schedule.next_plan())

    def stats(self) -> Stats:
        """Say what has been delivered so far, and how long the loop waited for it."""
        return deepcopy(self._stats)

    def close(self) -> None:
        """Stop the threads of every unfinished iterator. A new loop may still be started."""
        for pipeline in list(self._running):
            pipeline.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        """A copy, or the loader in another process, settles its own device, backends and rank."""
        return self.__dict__ | {"_opened": None, "_running": set(), "_stats": self._new_stats()}

    @abstractmethod
    def _identify(self) -> Identity:
        """Say what a saved state belongs to."""

    @abstractmethod
    def _open(self) -> Opened:
        """Check the files, and settle the device and the schedule."""

    @abstractmethod
    def _describe(self, opened: Opened, plan: EpochPlan) -> Description:
        """Say what an epoch will do."""

    @abstractmethod
    def _pipeline(self, opened: Opened, epoch: RankEpoch) -> Pipeline[Any]:
        """Make what will load an epoch."""

    def _check_plan(self, opened: Opened, plan: EpochPlan) -> None:
        """Raise if an epoch must not start."""

    @cached_property
    def _identity(self) -> Identity:
        return self._identify()

    def _prepare(self) -> Opened:
        if self._opened is None:
            self._opened = self._open()
        self._schedule.require_same_ranks()
        return self._opened

    def _run_epoch(self, opened: Opened) -> Iterator[Any]:
        schedule, stats = self._schedule, self._stats
        with waiting(stats, "plan"):
            self._check_plan(opened, schedule.next_plan())
            position, epoch = schedule.begin()
        pipeline = self._pipeline(opened, epoch)
        self._running.add(pipeline)
        try:
            while position.delivered < schedule.steps:
                batch: Any = pipeline.take()
                if position.delivered + 1 == schedule.steps:
                    pipeline.close()  # Trainers stop at len(), and never exhaust an iterator.
                stats.batches += 1
                stats.clips += int(batch.lengths.count_nonzero())
                stats.frames += int(batch.lengths.sum())
                if self._runtime.transform is not None:
                    with waiting(stats, "transform"):
                        batch = self._runtime.transform(batch)
                schedule.advance(position)
                start = time.perf_counter()
                try:
                    yield batch
                finally:
                    stats.working_s += time.perf_counter() - start
                del batch
        finally:
            pipeline.close()
            self._running.discard(pipeline)
        schedule.finish(position)

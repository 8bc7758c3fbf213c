"""All that a loader does once it has its options, whatever it loads."""

import os
import time
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from copy import deepcopy
from functools import cached_property
from typing import Any, ClassVar, Generic, Self, TypeVar

from gpuload.loader import forks
from gpuload.loader.agreement.checking import start_check
from gpuload.loader.agreement.reasons import Found
from gpuload.loader.agreement.terms import Terms
from gpuload.loader.frameworks import AccelerateLoop, LikeDataLoader
from gpuload.loader.pipeline import Pipeline
from gpuload.loader.reports import Description, Stats, waiting
from gpuload.loader.runtime import RuntimeOptions
from gpuload.loader.schedule import RankEpoch, Schedule
from gpuload.loader.state import Identity
from gpuload.plan.epochs import EpochPlan

Opened = TypeVar("Opened")
"""What a loader finds out about its files, at its first use."""


class Loader(LikeDataLoader, Generic[Opened]):
    _new_stats: ClassVar[type[Stats]] = Stats

    def __init__(self, schedule: Schedule, runtime: RuntimeOptions, terms: Terms) -> None:
        self._schedule = schedule
        self._runtime = runtime
        self._terms = terms
        self._stats = self._new_stats()
        self._opened: Opened | None = None
        self._found: Found | None = None
        self._running: dict[Pipeline[Any], AccelerateLoop] = {}
        self._process = os.getpid()
        self._worker_warning = forks.WorkerWarning()

    def __len__(self) -> int:
        """Return the number of batches that this rank takes. It is the same in every epoch."""
        self._prepare()
        return self._schedule.steps

    def __iter__(self) -> Iterator[Any]:
        """Return an iterator over the batches of an epoch, which starts at its first ``next()``."""
        self._worker_warning.warn_once(type(self).__name__, self._terms.ranks)
        return self._run_epoch(self._prepare(), os.getpid())

    @property
    def mean_batch_size(self) -> float:
        """The mean number of rows in a batch.

        Divide a loss that is summed over rows by this, and every row weighs the same, whatever the
        size of its batch.
        """
        self._prepare()
        return self._schedule.mean_batch_size()

    def set_epoch(self, epoch: int) -> None:
        """Set the epoch that the next loop takes. Without this, loops count up from 0.

        Setting the epoch of a restored state keeps the restored position.
        """
        self._schedule.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Return how far the loop has got, as a few JSON values. It is the same on every rank."""
        return self._schedule.save(self._identity)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Make the next loop go on from where :meth:`state_dict` was called.

        The loader that gave the state must have had the same clips and options.
        """
        self._schedule.restore(state_dict, self._identity)

    def describe(self) -> Description:
        """Say what the next epoch will do, without loading it."""
        return self._describe(self._prepare(), self._schedule.next_plan())

    def stats(self) -> Stats:
        """Say what has been delivered so far, and how long the loop waited for it."""
        return deepcopy(self._stats)

    def close(self) -> None:
        """Stop the threads of every unfinished iterator. A new loop may still be started."""
        self._notice_fork()
        for pipeline, loop in self._running.copy().items():
            loop.close()
            pipeline.close()

    def __enter__(self) -> Self:
        """Return the loader, for use in a ``with`` block."""
        return self

    def __exit__(self, *_: object) -> None:
        """Call :meth:`close` at the end of a ``with`` block."""
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        """A copy, or the loader in another process, settles its own device, backends and rank."""
        unsettled: dict[str, Any] = {"_opened": None, "_found": None, "_running": {}}
        return self.__dict__ | unsettled | {"_stats": self._new_stats()}

    @abstractmethod
    def _identify(self) -> Identity:
        """Say what a saved state belongs to."""

    @abstractmethod
    def _open(self) -> Opened:
        """Check the files, and settle the device and the schedule."""

    @abstractmethod
    def _findings(self, opened: Opened) -> Found:
        """Say what was found in the files, which every rank must find alike."""

    @abstractmethod
    def _describe(self, opened: Opened, plan: EpochPlan) -> Description:
        """Say what an epoch will do."""

    @abstractmethod
    def _pipeline(self, opened: Opened, epoch: RankEpoch) -> Pipeline[Any]:
        """Make what will load an epoch."""

    def _check_plan(self, opened: Opened, plan: EpochPlan) -> None:
        """Raise if an epoch must not start."""

    def _count_clips(self) -> int:
        self._prepare()
        return len(self._schedule.planner.extents)

    def _start_at(self, step: int) -> Iterator[Any]:
        self._prepare()
        self._schedule.skip_to(step)
        return iter(self)

    @cached_property
    def _identity(self) -> Identity:
        return self._identify()

    def _prepare(self) -> Opened:
        self._notice_fork()
        if self._opened is None:
            self._opened = self._open()
            self._found = self._findings(self._opened)
        self._schedule.require_same_ranks()
        return self._opened

    def _notice_fork(self) -> None:
        """Threads that were at work in the parent may have left any of their locks held."""
        if self._process != os.getpid():
            self._process = os.getpid()
            if self._running:
                forks.leave_untouched(self._running)
                self._opened, self._running = None, {}

    def _run_epoch(self, opened: Opened, process: int) -> Iterator[Any]:
        forks.require_same_process(process)
        schedule, stats = self._schedule, self._stats
        assert self._found is not None, "The loader must be prepared first."
        with waiting(stats, "plan"):
            self._check_plan(opened, schedule.next_plan())
            position, epoch = schedule.begin()
            agreement = start_check(self._terms, self._found, position)
        pipeline = self._pipeline(opened, epoch)
        loop = self._running[pipeline] = AccelerateLoop()
        try:
            while position.delivered < schedule.steps:
                batch: Any = pipeline.take()
                if is_last := position.delivered + 1 == schedule.steps:
                    pipeline.close()  # Trainers stop at len(), and never exhaust an iterator.
                agreement.before_batch(is_last)
                stats.batches += 1
                stats.frames += int(batch.lengths.sum())
                if self._runtime.transform is not None:
                    with waiting(stats, "transform"):
                        batch = self._runtime.transform(batch)
                schedule.advance(position)
                loop.end_of_dataloader = is_last
                start = time.perf_counter()
                try:
                    yield batch
                finally:
                    stats.working_s += time.perf_counter() - start
                del batch
                forks.require_same_process(process)
        finally:
            loop.close()
            if process == os.getpid():
                pipeline.close()
                self._running.pop(pipeline, None)
            else:
                forks.leave_untouched(pipeline)
        agreement.at_end()
        schedule.finish(position)

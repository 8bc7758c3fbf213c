"""All that a loader does once it has its options, whatever it loads."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from functools import cached_property
from typing import Any, ClassVar, Self

from gpuload.loader.epochs import Epochs
from gpuload.loader.reports import Description, Stats
from gpuload.loader.schedule import Schedule
from gpuload.loader.state import Identity


class Loader(ABC):
    """Not a ``DataLoader``, so Lightning and Accelerate leave its sharing among ranks alone."""

    batch_sampler = None
    """Lightning looks for this beside :attr:`sampler`."""
    _new_stats: ClassVar[type[Stats]] = Stats

    def __init__(self, schedule: Schedule, start: Callable[[Schedule, Stats], Epochs[Any]]) -> None:
        self._schedule = schedule
        self._start = start
        self._stats = self._new_stats()
        self._epochs: Epochs[Any] | None = None

    def __len__(self) -> int:
        """The number of batches that this rank takes, in every epoch."""
        self._prepare()
        return self._schedule.steps

    def __iter__(self) -> Iterator[Any]:
        """Return an iterator, which takes the next epoch at its first ``next()``."""
        return self._prepare().run()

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
        return self._prepare().describe()

    def stats(self) -> Stats:
        """Say what has been delivered so far, and how long the loop waited for it."""
        return deepcopy(self._stats)

    def close(self) -> None:
        """Stop the threads of every unfinished iterator. A new loop may still be started."""
        if self._epochs is not None:
            self._epochs.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        """A copy, or the loader in another process, settles its own device, backends and rank."""
        return self.__dict__ | {"_epochs": None, "_stats": self._new_stats()}

    @abstractmethod
    def _identify(self) -> Identity:
        """Say what a saved state belongs to."""

    @cached_property
    def _identity(self) -> Identity:
        return self._identify()

    def _prepare(self) -> Epochs[Any]:
        if self._epochs is None:
            self._epochs = self._start(self._schedule, self._stats)
        self._schedule.require_same_ranks()
        return self._epochs

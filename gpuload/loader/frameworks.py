"""The parts of a ``DataLoader`` that Lightning, Accelerate and Hugging Face's ``Trainer`` use."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

from torch.utils.data import SequentialSampler


class LikeDataLoader(SequentialSampler, ABC):
    """Not a ``DataLoader``, so the frameworks leave its sharing among ranks alone.

    To resume, Accelerate makes a ``DataLoader`` of ``dataset``, ``batch_sampler`` and
    ``collate_fn``, and drops the sampler's first items. Each of ours is a call that loads one
    batch, so those that are dropped cost nothing.

    With ``overfit_batches``, Lightning tries to rebuild whatever has a ``dataset``, unless its
    ``sampler`` is a ``SequentialSampler``. That is the only reason for the base class.
    """

    prefetch_factor = None
    """For Accelerate's ``skip_first_batches``. The loader's own option is ``prefetch``."""

    @property
    def sampler(self) -> Self:
        """The loader itself, for code that calls ``loader.sampler.set_epoch()``."""
        return self

    @cached_property  # Unlike a property, it lets a program set its own.
    def dataset(self) -> "_Dataset":
        """Its ``len()`` is the number of clips or windows, of all ranks. It has no items."""
        return _Dataset(self)

    @property
    def batch_sampler(self) -> "_BatchSampler":
        """For Accelerate's ``skip_first_batches``."""
        return _BatchSampler(self)

    @staticmethod
    def collate_fn(batch: Any) -> Any:
        """For Accelerate's ``skip_first_batches``. A batch is whole already."""
        return batch

    @abstractmethod
    def set_epoch(self, epoch: int) -> None:
        """Set the epoch that the next loop takes."""

    @abstractmethod
    def _count_clips(self) -> int:
        """Return the number of clips or windows that the loader was given."""

    @abstractmethod
    def _start_at(self, step: int) -> Iterator[Any]:
        """Return the next epoch's batches, from this step on."""


@dataclass(frozen=True, slots=True)
class _Dataset:
    _loader: LikeDataLoader

    def __len__(self) -> int:
        return self._loader._count_clips()

    def __getitems__(self, take: Callable[[], Any]) -> Any:
        return take()


@dataclass(frozen=True, slots=True)
class _BatchSampler:
    sampler: LikeDataLoader

    def __len__(self) -> int:
        return len(self.sampler)

    def __iter__(self) -> Iterator[Callable[[], Any]]:
        batches = None

        def take(step: int) -> Any:
            nonlocal batches
            batches = batches or self.sampler._start_at(step)
            return next(batches, None)

        yield from (partial(take, step) for step in range(len(self)))
        take(len(self))  # This ends the epoch, even if every batch was dropped.

    def set_epoch(self, epoch: int) -> None:
        self.sampler.set_epoch(epoch)


class AccelerateLoop:
    """Shows a loop to Accelerate, if the program uses that, until it is closed.

    Accelerate asks the loop that began last whether it has ended, and then ends accumulating.
    """

    end_of_dataloader = False
    remainder = 0
    """No clip is repeated, so ``gather_for_metrics`` has no rows to cut off."""

    def __init__(self) -> None:
        self._state = getattr(sys.modules.get("accelerate.state"), "GradientState", None)
        if self._state is not None:
            self._state()._add_dataloader(self)

    def close(self) -> None:
        if self._state is not None:
            self._state()._remove_dataloader(self)

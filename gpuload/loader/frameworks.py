"""The parts of a ``DataLoader`` that Lightning, Accelerate and Hugging Face's ``Trainer`` use."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Generic, Self, TypeVar

from torch.utils.data import SequentialSampler

T = TypeVar("T")


class _AssignableProperty(Generic[T]):
    """A program may set its own value. ``cached_property`` would tie the loader in a cycle."""

    def __init__(self, make: Callable[[Any], T]) -> None:
        self._make, self.__doc__ = make, make.__doc__

    def __get__(self, loader: object, _: type | None = None) -> T:
        return self if loader is None else self._make(loader)  # type: ignore[return-value]


class LikeDataLoader(SequentialSampler, ABC):
    """Not a ``DataLoader``, so the frameworks leave its sharing among ranks alone.

    To resume, Accelerate makes a ``DataLoader`` of ``dataset``, ``batch_sampler`` and
    ``collate_fn``, and drops the sampler's first items. Each of ours is a call that loads one
    batch, so those that are dropped cost nothing.

    With ``overfit_batches``, Lightning tries to rebuild whatever has a ``dataset``, unless its
    ``sampler`` is a ``SequentialSampler``. That is the only reason for the base class.
    """

    prefetch_factor = None
    """It is ``None``, and is here for Accelerate. The loader's own option is ``prefetch``."""

    @property
    def sampler(self) -> Self:
        """The loader itself, for code that calls ``loader.sampler.set_epoch()``."""
        return self

    @_AssignableProperty
    def dataset(self) -> "_Dataset":
        """An object whose ``len()`` is the number of clips or windows, over all ranks.

        It is here for training frameworks, and has no items.
        """
        return _Dataset(self)

    @_AssignableProperty
    def batch_sampler(self) -> "_BatchSampler":
        """An object that only Accelerate's ``skip_first_batches`` should use. It is falsy."""
        return _BatchSampler(self)

    @staticmethod
    def collate_fn(batch: Any) -> Any:
        """Return ``batch`` as it is. This is here for Accelerate's ``skip_first_batches``."""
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

    def __bool__(self) -> bool:
        """The first release had ``None`` here, and this is no sampler for a program to use."""
        return False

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
    _shown: ClassVar[set["AccelerateLoop"]] = set()
    """Accelerate's references are weak, and a dead one would hide the loops that began before."""

    def __init__(self) -> None:
        self._state = getattr(sys.modules.get("accelerate.state"), "GradientState", None)
        if self._state is not None:
            self._shown.add(self)
            self._state()._add_dataloader(self)

    def close(self) -> None:
        if self._state is not None:
            self._state()._remove_dataloader(self)
            self._shown.discard(self)

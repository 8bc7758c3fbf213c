"""What batches of video and of features have in common."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import Field, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from gpuload.labels.heads import map_heads
from gpuload.labels.tensors import Labels, blanked
from gpuload.plan.choosing import Pick

ON_DEVICE = {"on_device": True}
"""This marks the fields that a model needs. They move with a batch, and the rest stay behind."""

FILLER_INDEX = -1


def shared_fields(
    labels: Labels, indices: ArrayLike, lengths: ArrayLike, slots: int
) -> dict[str, Any]:
    """Make the fields that every kind of batch has, for rows that are padded to ``slots``."""
    indices, lengths = np.array(indices, np.int64), np.array(lengths, np.int64)
    fillers = np.flatnonzero(indices == FILLER_INDEX)
    return {
        "mask": torch.from_numpy(np.arange(slots) < lengths[:, None]),
        "labels": blanked(labels, torch.from_numpy(fillers)) if len(fillers) else labels,
        "lengths": torch.from_numpy(lengths),
        "indices": torch.from_numpy(indices),
    }


def first_and_last(picks: Sequence[Pick | None]) -> dict[str, Any]:
    """Make the fields that mark where clips begin and end. A filler row has no pick."""
    marks = [(False, False) if pick is None else (pick.is_first, pick.is_last) for pick in picks]
    first, last = torch.from_numpy(np.array(marks).T.copy())
    return {"first": first, "last": last}


class PaddedBatch:
    """Rows of unlike lengths, which unpack and index as their frames, ``mask`` and ``labels``.

    A subclass is a dataclass whose first field holds the frames.
    """

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    mask: Tensor
    labels: Labels
    lengths: Tensor
    first: Tensor
    last: Tensor

    def _mark_whole_rows(self) -> None:
        """Unless a batch is told otherwise, each real row is a clip from its start to its end."""
        for name in ("first", "last"):
            if getattr(self, name) is None:
                setattr(self, name, self.mask.any(1))

    def _map(self, move: Callable[[Tensor], Tensor]) -> Self:
        """Apply ``move`` to the fields that a model needs."""

        def moved(value: Any) -> Any:
            return move(value) if hasattr(value, "to") else value  # A transform may put text there.

        names = [field.name for field in fields(self) if field.metadata == ON_DEVICE]
        return replace(self, **{name: map_heads(moved, getattr(self, name)) for name in names})

    def __iter__(self) -> Iterator[Any]:
        """Yield the frames, ``mask`` and ``labels``, so that a batch unpacks as a tuple does."""
        yield from self[:]

    def __len__(self) -> int:
        """Return 3, as that tuple would. The number of rows is ``len(batch.mask)``."""
        return 3

    def __getitem__(self, item: int | slice) -> Any:
        """Return the frames for 0, ``mask`` for 1 and ``labels`` for 2."""
        return (getattr(self, fields(self)[0].name), self.mask, self.labels)[item]

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> Self:
        """Return a batch with what a model needs on ``device``.

        The fields that are said to be on the CPU stay there. ``non_blocking`` is as in
        ``Tensor.to``.
        """
        if isinstance(device, torch.dtype):
            raise TypeError("A batch's to() takes a device. For a dtype, give the loader dtype=.")
        return self._map(lambda tensor: tensor.to(device, non_blocking=non_blocking))

    def pin_memory(self) -> Self:
        """Return a batch whose fields that :meth:`to` moves are in page-locked memory."""
        return self._map(lambda tensor: tensor.pin_memory() if tensor.is_cpu else tensor)

    def _summary(self, **labels: Labels) -> list[str]:
        """Return the parts of a ``repr``. None of them waits for the device."""
        name, frames = fields(self)[0].name, self[0]
        parts = [f"{name}={described(frames)} on {frames.device}"]
        if lengths := self.lengths.tolist():
            parts.append(f"lengths={min(lengths)}..{max(lengths)}")
            parts.append(f"{sum(lengths):,} of {self.mask.numel():,} frames real")
        return parts + [f"{key}={described(x)}" for key, x in labels.items() if x is not None]


def described(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{head}: {described(x)}" for head, x in value.items()) + "}"
    if isinstance(value, Tensor):
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    return type(value).__name__  # A transform may put anything there.

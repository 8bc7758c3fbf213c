"""What batches of video and of features have in common."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import torch
from torch import Tensor

Labels = Tensor | dict[str, Tensor] | None


def no_label(dtype: torch.dtype) -> int:
    """What stands where there is no label. Torch's losses ignore a class of -100."""
    return -100 if dtype == torch.int64 else 0


def map_labels(labels: Labels, function: Callable[[Tensor], Tensor]) -> Labels:
    if isinstance(labels, dict):
        return {head: function(values) for head, values in labels.items()}
    return None if labels is None else function(labels)


class Padded:
    """Rows of unlike lengths, which unpack and index as their frames, ``mask`` and ``labels``."""

    mask: Tensor
    labels: Labels
    lengths: Tensor

    def _frames(self) -> Tensor:
        raise NotImplementedError

    def _map(self, move: Callable[[Tensor], Tensor]) -> Self:
        """Apply ``move`` to the fields that a model needs."""
        raise NotImplementedError

    def __iter__(self) -> Iterator[Any]:
        yield from self[:]

    def __len__(self) -> int:
        """3, as for a tuple. The number of rows is ``len(batch.mask)``."""
        return 3

    def __getitem__(self, item: int | slice) -> Any:
        return (self._frames(), self.mask, self.labels)[item]

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> Self:
        """Return a batch with what a model needs on ``device``. The CPU's fields stay there."""
        if isinstance(device, torch.dtype):
            raise TypeError("A batch's to() takes a device. For a dtype, give the loader dtype=.")
        return self._map(lambda tensor: tensor.to(device, non_blocking=non_blocking))

    def pin_memory(self) -> Self:
        """Return a batch whose fields that :meth:`to` moves are in page-locked memory."""
        return self._map(lambda tensor: tensor.pin_memory() if tensor.is_cpu else tensor)

    def _summary(self, name: str, **labels: Labels) -> list[str]:
        """The parts of a ``repr``. None of them waits for the device."""
        frames = self._frames()
        parts = [f"{name}={_shape(frames)} on {frames.device}"]
        if lengths := self.lengths.tolist():
            parts.append(f"lengths={min(lengths)}..{max(lengths)}")
            parts.append(f"{sum(lengths):,} of {self.mask.numel():,} frames real")
        return parts + [f"{key}={_shape(x)}" for key, x in labels.items() if x is not None]


def _shape(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{head}: {_shape(x)}" for head, x in value.items()) + "}"
    if isinstance(value, Tensor):
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    return type(value).__name__  # A transform may put anything there.

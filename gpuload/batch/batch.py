"""What the training loop gets."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import InitVar, dataclass, field, replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from gpuload.errors import ClipError

Labels = Tensor | dict[str, Tensor] | None


def no_label(dtype: torch.dtype) -> int:
    """What stands where there is no label. Torch's losses ignore a class of -100."""
    return -100 if dtype == torch.int64 else 0


def map_labels(labels: Labels, function: Callable[[Tensor], Tensor]) -> Labels:
    if isinstance(labels, dict):
        return {head: function(values) for head, values in labels.items()}
    return None if labels is None else function(labels)


@dataclass(eq=False, repr=False, kw_only=True)
class Batch:
    """Padded clips. Unpacks and indexes as ``video, mask, labels``. No buffer is reused."""

    video: Tensor
    """``[B, T, 3, H, W]``, RGB, upright, zero where padded."""
    mask: Tensor
    """Bool ``[B, T]``, True on real frames, which come first in each row."""
    labels: Labels
    sizes: Tensor
    """Int64 ``[B, 2]``: each row's real height and width."""
    lengths: Tensor
    """Int64 ``[B]``. This field and those below stay on the CPU."""
    indices: Tensor
    """Int64 ``[B]``: each row's position in the loader's clips."""
    if TYPE_CHECKING:
        times_s: Tensor
        """Float64 ``[B, T]``: when each frame is shown in its file. NaN where padded."""
        boxes: Tensor
        """Float32 ``[B, 4]``: the crop as x0, y0, x1, y1, in pixels of the upright source."""
    else:  # Not fields, which Lightning would round to half precision along with the video.
        times_s: InitVar[Tensor] = None
        boxes: InitVar[Tensor] = None
    flipped: Tensor
    """Bool ``[B]``: whether the row was flipped left to right after cropping."""
    errors: list[ClipError] = field(default_factory=list)
    """Of the clips that ``on_error="skip"`` left out of this batch."""

    def __post_init__(self, *values: Tensor) -> None:
        self.times_s, self.boxes = values
        if self.video.shape[:1] != self.mask.shape[:1]:
            raise ValueError(
                f"video {list(self.video.shape)} and mask {list(self.mask.shape)} "
                "must have the same number of rows."
            )

    def __iter__(self) -> Iterator[Any]:
        return iter((self.video, self.mask, self.labels))

    def __len__(self) -> int:
        """3, as for a tuple. The number of clips is ``len(batch.video)``."""
        return 3

    def __getitem__(self, item: int | slice) -> Any:
        return (self.video, self.mask, self.labels)[item]

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> Batch:
        """Return a batch with ``video``, ``mask``, ``labels`` and ``sizes`` on ``device``."""
        if isinstance(device, torch.dtype):
            raise TypeError("Batch.to() takes a device. For a dtype, use VideoLoader(dtype=...).")
        return self._map(lambda tensor: tensor.to(device, non_blocking=non_blocking))

    def pin_memory(self) -> Batch:
        """Return a batch whose fields that :meth:`to` moves are in page-locked memory."""
        return self._map(lambda tensor: tensor.pin_memory() if tensor.is_cpu else tensor)

    def _map(self, move: Callable[[Tensor], Tensor]) -> Batch:
        labels = map_labels(self.labels, move)
        video, mask, sizes = move(self.video), move(self.mask), move(self.sizes)
        return replace(self, video=video, mask=mask, labels=labels, sizes=sizes)

    def __repr__(self) -> str:
        video = f"{list(self.video.shape)} {self.video.dtype} on {self.video.device}"
        return f"Batch(video={video}, {int(self.lengths.sum())} real frames)"

"""From uint8 to the dtype and scale that the model wants."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import torch
from torch import Tensor

from gpuload._common import checks
from gpuload._common.options import later_option
from gpuload.batch.augment import Augment, check_augment
from gpuload.batch.batch import Batch
from gpuload.batch.layouts import Layout, shape_in, swapped, zero_padding
from gpuload.batch.transfer import send

_DTYPES = (torch.uint8, torch.float16, torch.bfloat16, torch.float32, torch.float64)
_VALUES_AT_ONCE = 1 << 23
"""This bounds a half-precision batch's float32 scratch memory, and the work spent on padding."""

PerChannel = float | Sequence[float] | None


@dataclass(frozen=True, slots=True)
class PixelFormat:
    dtype: torch.dtype
    mean: PerChannel
    std: PerChannel
    layout: Layout = later_option("BTCHW")
    augment: Augment | None = later_option(None)

    def __post_init__(self) -> None:
        check_augment(self.augment)
        checks.one_of("dtype", self.dtype, _DTYPES)
        checks.one_of("layout", self.layout, get_args(Layout))
        expected = "one number, or three for R, G and B, on the 0 to 1 scale"
        mean, std = _channels(self.mean, 0.0), _channels(self.std, 1.0)
        checks.require(bool(mean) and max(map(abs, mean)) <= 1, "mean", self.mean, expected)
        checks.require(
            bool(std) and 0 < min(std) <= max(std) <= 1, "std", self.std, f"{expected}, above 0"
        )
        if self.dtype == torch.uint8 and not (self.mean is None and self.std is None):
            raise ValueError("mean and std need a float dtype, such as dtype=torch.float32.")

    def convert(self, video: Tensor, extents: Sequence[Sequence[int]]) -> Tensor:
        """Convert ``[B, T, 3, H, W]``, which stays 0 outside each row's frames, height and width.

        It takes few torch calls, as each may wait for the GIL, or be a launch on a GPU.
        """
        if self.dtype == torch.uint8:
            return video
        exact = torch.promote_types(self.dtype, torch.float32)
        channels = [_channels(self.mean, 0.0), _channels(self.std, 1.0)]
        on_cpu = torch.tensor(channels, dtype=exact, device="cpu")  # The default may be another.
        mean, std = send(on_cpu.view(2, 3, 1, 1), video.device)
        result = self._empty(video.shape, self.dtype, video.device)
        rows, slots = _block_size(video.shape)
        scratch = None
        if exact != self.dtype:
            scratch = self._empty((rows, slots, *video.shape[2:]), exact, video.device)
        for block in _blocks([extent[0] for extent in extents], rows, slots):
            target = result[block]
            values = target if scratch is None else scratch[: len(target), : target.shape[1]]
            values.copy_(video[block]).div_(255)
            if self.mean is not None:
                values.sub_(mean)
            if self.std is not None:
                values.div_(std)
            if scratch is not None:
                target.copy_(values)
        zero_padding(result, extents)
        return result

    def lay_out(self, batch: Batch) -> None:
        """Give a finished batch its layout. Frames that were written in it are not copied."""
        if self.layout != batch.layout:
            batch.video, batch.layout = swapped(batch.video, self.layout).contiguous(), self.layout

    def _empty(self, shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
        shape = shape_in(self.layout, shape)
        if device.type != "cpu":
            return swapped(torch.empty(shape, dtype=dtype, device=device), self.layout)
        # NumPy asks for huge pages. Torch's small ones would cost twice what converting does.
        memory = torch.from_numpy(np.empty(shape, f"i{dtype.itemsize}"))
        return swapped(memory.view(dtype), self.layout)


def _block_size(shape: Sequence[int]) -> tuple[int, int]:
    """Return how many rows, and how many of their slots, are converted at once."""
    frames = _VALUES_AT_ONCE // math.prod(shape[2:])
    return min(max(frames // shape[1], 1), shape[0]), min(max(frames, 1), shape[1])


def _blocks(lengths: Sequence[int], rows: int, slots: int) -> Iterator[tuple[slice, slice]]:
    """Cover every real frame with blocks of at most that size."""
    for row in range(0, len(lengths), rows):
        longest = max(lengths[row : row + rows])
        for slot in range(0, longest, slots):
            yield slice(row, row + rows), slice(slot, min(slot + slots, longest))


def _channels(value: Any, default: float) -> list[float]:
    """Return three floats, or none if ``value`` is not valid."""
    value = default if value is None else checks.from_array(value)
    values = list(value) if isinstance(value, Sequence) else [value] * 3
    valid = len(values) == 3 and all(map(checks.is_number, values))
    return [float(x) for x in values] if valid else []

"""From uint8 to the dtype and scale that the model wants."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

import torch

from gpuload._common import checks
from gpuload._common.options import later_option
from gpuload.batch.batch import Batch
from gpuload.batch.layouts import Layout, shape_in, swapped
from gpuload.batch.transfer import send

_DTYPES = (torch.uint8, torch.float16, torch.bfloat16, torch.float32, torch.float64)
_FRAMES_AT_ONCE = 64
"""This bounds the float32 scratch memory that a half-precision batch needs."""

PerChannel = float | Sequence[float] | None


@dataclass(frozen=True, slots=True)
class PixelFormat:
    dtype: torch.dtype
    mean: PerChannel
    std: PerChannel
    layout: Layout = later_option("BTCHW")  # noqa: RUF009

    def __post_init__(self) -> None:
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

    def convert(self, video: torch.Tensor, extents: Sequence[Sequence[int]]) -> torch.Tensor:
        """Convert each row's real (frames, height, width), so that padding stays 0."""
        if self.dtype == torch.uint8:
            return video
        exact = torch.promote_types(self.dtype, torch.float32)
        channels = [_channels(self.mean, 0.0), _channels(self.std, 1.0)]
        on_cpu = torch.tensor(channels, dtype=exact, device="cpu")  # The default may be another.
        mean, std = send(on_cpu.view(2, 3, 1, 1), video.device)
        shape = shape_in(self.layout, video.shape)
        result = swapped(video.new_zeros(shape, dtype=self.dtype), self.layout)
        for row, (length, height, width) in enumerate(extents):
            real = (row, slice(length), slice(None), slice(height), slice(width))
            chunks = video[real].split(_FRAMES_AT_ONCE), result[real].split(_FRAMES_AT_ONCE)
            for source, target in zip(*chunks, strict=True):
                target.copy_(source.to(exact).div_(255).sub_(mean).div_(std))
        return result

    def lay_out(self, batch: Batch) -> None:
        """Give a finished batch its layout. Frames that were written in it are not copied."""
        if self.layout != batch.layout:
            batch.video, batch.layout = swapped(batch.video, self.layout).contiguous(), self.layout


def _channels(value: Any, default: float) -> list[float]:
    """Return three floats, or none if ``value`` is not valid."""
    value = default if value is None else checks.from_array(value)
    values = list(value) if isinstance(value, Sequence) else [value] * 3
    valid = len(values) == 3 and all(map(checks.is_number, values))
    return [float(x) for x in values] if valid else []

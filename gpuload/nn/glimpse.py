"""A glimpse: a sharp view of a small patch, and blurred views of more around it."""

import torch
from torch import Tensor, nn

from gpuload.nn.masks import exact_dtype

_FAINTEST_CONTRAST = 0.02
"""Pixels run from 0 to 1. Fainter texture is taken for noise, and is not amplified further."""


class GlimpseSensor(nn.Module):
    """Patch ``k`` is ``size * 2**k`` pixels wide, and is averaged down to ``size``."""

    def __init__(self, size: int, scales: int) -> None:
        super().__init__()
        self.size = size
        self.scales = scales

    def forward(
        self, video: Tensor, rows: Tensor, times: Tensor, locations: Tensor, sizes: Tensor
    ) -> Tensor:
        """Return ``[N, scales * 3, size, size]``, zero outside each real picture.

        Args:
            video: ``[B, T, 3, H, W]``. Only glimpsed pixels are read; uint8 becomes 0 to 1.
            rows: ``[N]``. With ``times``, the frames to look at.
            locations: ``[N, 2]`` as (x, y), where -1 and 1 are the real picture's edges. The
                result has its dtype.
            sizes: ``[N, 2]``, each real picture's height and width.
        """
        widest = self.size * 2 ** (self.scales - 1)
        centers = (locations.flip(1) + 1) / 2 * sizes
        corners = (centers - widest / 2).round().long()
        # Each glimpse has the numbers of its rows of pixels, and then those of its columns.
        lines = corners[:, :, None] + torch.arange(widest, device=video.device)
        inside = (lines >= 0) & (lines < sizes[:, :, None])
        # Strips of an overlapping view would make a gradient many times the video's size.
        read = _read_strips if video.is_cpu and not video.requires_grad else _read_pixels
        pixels = read(video, rows, times, lines)
        if video.dtype == torch.uint8:
            inside = inside.to(torch.uint8)
            pixels *= inside[:, 0, None, :, None] * inside[:, 1, None, None, :]
        else:  # A product is far faster, but float padding may hold NaN.
            pixels = pixels.where(inside[:, 0, None, :, None] & inside[:, 1, None, None, :], 0)

        patches = []
        for scale in range(self.scales):
            span = self.size * 2**scale
            middle = slice((widest - span) // 2, (widest - span) // 2 + span)
            patches.append(_shrink(pixels[:, :, middle, middle], scale, locations.dtype))
        return torch.cat(patches, dim=1).contiguous()


def _read_pixels(video: Tensor, rows: Tensor, times: Tensor, lines: Tensor) -> Tensor:
    """Return ``[N, 3, width, width]``, with any value where a line is outside the video."""
    y = lines[:, 0, :, None].clamp(0, video.shape[3] - 1)
    x = lines[:, 1, None, :].clamp(0, video.shape[4] - 1)
    return video[rows[:, None, None], times[:, None, None], :, y, x].permute(0, 3, 1, 2)


def _read_strips(video: Tensor, rows: Tensor, times: Tensor, lines: Tensor) -> Tensor:
    """Do as ``_read_pixels``, but copy whole rows of pixels, which a CPU does far faster."""
    width, strides = lines.shape[2], video.stride()
    last = sum((size - 1) * stride for size, stride in zip(video.shape, strides, strict=True))
    last_start = last - (width - 1) * strides[4]
    if last_start < 0:
        return _read_pixels(video, rows, times, lines)
    corners = rows * strides[0] + times * strides[1] + lines[:, 1, 0] * strides[4]
    planes = corners[:, None] + torch.arange(3, device="cpu") * strides[2]
    starts = planes[:, :, None] + lines[:, :1].clamp(0, video.shape[3] - 1) * strides[3]

    # A strip that hangs over a frame's edge runs on into the memory beside it, which is harmless.
    allowed = starts.clamp(0, last_start)
    every_strip = video.as_strided((last_start + 1, width), (1, strides[4]))
    strips = every_strip.index_select(0, allowed.flatten()).view(*starts.shape, width)
    if (moved := allowed != starts).any():  # These would run off an end of the whole video.
        places = starts[moved][:, None] + torch.arange(width, device="cpu") * strides[4]
        strips[moved] = video.as_strided((last + 1,), (1,))[places.clamp(0, last)]
    return strips


def _shrink(pixels: Tensor, halvings: int, dtype: torch.dtype) -> Tensor:
    """Average squares of pixels. Sums of neighbours take a fraction of ``avg_pool2d``'s time."""
    white = 255 if pixels.dtype == torch.uint8 else 1
    # An int16 can hold the sum of 2**7 bytes, and no more.
    pixels = pixels.to(torch.int16 if white == 255 and halvings < 8 else dtype)
    for _ in range(halvings):
        pixels = pixels[:, :, 0::2] + pixels[:, :, 1::2]
    pixels = pixels.to(dtype)
    for _ in range(halvings):
        pixels = pixels[..., 0::2] + pixels[..., 1::2]
    area: int = 4**halvings
    return pixels / (white * area)


class GlimpseEncoder(nn.Module):
    """Turns what was seen into features."""

    def __init__(self, size: int, scales: int, features: int) -> None:
        super().__init__()
        inputs = scales * (3 * size * size + 2)
        self.layers = nn.Sequential(
            nn.Linear(inputs, features), nn.ReLU(), nn.Linear(features, features)
        )

    def forward(self, glimpse: Tensor) -> Tensor:
        # Each patch is standardised, or its brightness would drown its texture. Its mean and
        # contrast go in beside it, so nothing is lost.
        patches = glimpse.unflatten(1, (-1, 3)).flatten(2).to(exact_dtype(glimpse.dtype))
        mean = patches.mean(2, keepdim=True)
        patches = patches - mean
        contrast = (patches.square().mean(2, keepdim=True) + _FAINTEST_CONTRAST**2).sqrt()
        seen = torch.cat([patches / contrast, mean, contrast], 2).flatten(1)
        features: Tensor = self.layers(seen.to(glimpse.dtype))
        return features

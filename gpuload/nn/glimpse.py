"""A glimpse: a sharp view of a small patch, and blurred views of more around it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from gpuload.nn.masks import exact_dtype

_FAINTEST_CONTRAST = 0.02
"""On the 0 to 1 scale. Fainter texture is taken for noise, and is not amplified further."""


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
        widest = self.size << (self.scales - 1)
        centers = (locations.flip(1) + 1) / 2 * sizes
        corners = (centers - widest / 2).round().long()
        lines = corners[:, :, None] + torch.arange(widest, device=video.device)  # Rows, columns.
        inside = (lines >= 0) & (lines < sizes[:, :, None])
        y, x = (lines * inside).unbind(1)
        rows, times = rows[:, None, None], times[:, None, None]
        pixels = video[rows, times, :, y[:, :, None], x[:, None]].permute(0, 3, 1, 2)
        inside = inside[:, 0, None, :, None] & inside[:, 1, None, None, :]
        pixels = (pixels * inside).to(locations.dtype)

        patches = []
        for scale in range(self.scales):
            span = self.size << scale
            middle = slice((widest - span) // 2, (widest - span) // 2 + span)
            patches.append(functional.avg_pool2d(pixels[:, :, middle, middle], 1 << scale))
        glimpse = torch.cat(patches, dim=1)
        return glimpse / 255 if video.dtype == torch.uint8 else glimpse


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

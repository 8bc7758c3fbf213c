"""A glimpse: a sharp view of a small patch, and blurred views of more around it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_FAINTEST_CONTRAST = 0.02
"""On the 0 to 1 scale. Fainter texture is taken for noise, and is not amplified further."""


class GlimpseSensor(nn.Module):
    """Patch ``k`` is ``size * 2**k`` pixels wide, and is averaged down to ``size``."""

    def __init__(self, size: int, scales: int) -> None:
        super().__init__()
        self.size = size
        self.scales = scales

    def forward(
        self, frames: Tensor, locations: Tensor, sizes: Tensor, dtype: torch.dtype
    ) -> Tensor:
        """Return ``[B, scales, 3, size, size]``, zero outside each real picture.

        Args:
            frames: ``[B, 3, H, W]``. Only the glimpsed pixels are converted; uint8 becomes 0 to 1.
            locations: ``[B, 2]`` as (x, y), where -1 and 1 are the real picture's edges.
            sizes: ``[B, 2]``, each real picture's height and width.
            dtype: Of the result.
        """
        widest = self.size << (self.scales - 1)
        centers = (locations.flip(1) + 1) / 2 * sizes
        corners = (centers - widest / 2).round().long()
        lines = corners[:, :, None] + torch.arange(widest, device=frames.device)  # Rows, columns.
        inside = (lines >= 0) & (lines < sizes[:, :, None])
        rows, columns = (lines * inside).unbind(1)
        # One flat gather and a product: on a CPU, indexing and where() take ten times as long.
        offsets = rows[:, None, :, None] * frames.shape[3] + columns[:, None, None, :]
        pixels = frames.flatten(2).gather(2, offsets.flatten(2).expand(-1, 3, -1))
        inside = inside[:, 0, None, :, None] & inside[:, 1, None, None, :]
        pixels = (pixels.unflatten(2, (widest, widest)) * inside).to(dtype)

        patches = []
        for scale in range(self.scales):
            span = self.size << scale
            middle = slice((widest - span) // 2, (widest - span) // 2 + span)
            patches.append(functional.avg_pool2d(pixels[:, :, middle, middle], 1 << scale))
        glimpse = torch.stack(patches, dim=1)
        return glimpse / 255 if frames.dtype == torch.uint8 else glimpse


class GlimpseEncoder(nn.Module):
    """Joins what was seen with where it was seen."""

    def __init__(self, size: int, scales: int, features: int) -> None:
        super().__init__()
        inputs = scales * (3 * size * size + 2)
        self.what = nn.Sequential(
            nn.Linear(inputs, features), nn.ReLU(), nn.Linear(features, features)
        )
        self.where = nn.Linear(2, features)

    def forward(self, glimpse: Tensor, locations: Tensor) -> Tensor:
        # Each patch is standardised, or its brightness would drown its texture. Its mean and
        # contrast go in beside it, so nothing is lost.
        patches = glimpse.flatten(2)
        mean = patches.mean(2, keepdim=True)
        patches = patches - mean
        contrast = (patches.square().mean(2, keepdim=True) + _FAINTEST_CONTRAST**2).sqrt()
        seen = torch.cat([patches / contrast, mean, contrast], 2).flatten(1)
        dtype = self.where.weight.dtype
        return functional.relu(self.what(seen.to(dtype)) + self.where(locations.to(dtype)))

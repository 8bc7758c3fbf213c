"""A glimpse: a sharp view of a small patch, and blurred views of more around it."""

import torch
from torch import Tensor

from gpuload._common import checks
from gpuload.nn.inputs import check_pixels, check_shape, read_sizes
from gpuload.nn.masks import exact_dtype, send
from gpuload.nn.patches import reader_of


def glimpse(
    frames: Tensor,
    locations: Tensor,
    sizes: Tensor | None = None,
    *,
    glimpse_size: int = 16,
    scales: int = 4,
) -> Tensor:
    """Look at one place in each frame, as ``RecurrentAttention`` does.

    Args:
        frames: The pictures, as ``[N, 3, H, W]``. Only the glimpsed pixels are read, and uint8
            becomes 0 to 1.
        locations: ``[N, 2]`` as (x, y), where -1 and 1 are the real picture's edges. They are
            rounded to whole pixels, and so get no gradient.
        sizes: ``[N, 2]``, each real picture's height and width. ``None`` is ``H`` and ``W``.
        glimpse_size: The width of the sharpest patch, in pixels.
        scales: The number of patches. Each is twice as wide as the last, and half as sharp.

    Returns:
        ``[N, scales * 3, glimpse_size, glimpse_size]``, with the sharpest patch first and zero
        outside the real picture. It is float32, or float64 if ``locations`` is.
    """
    checks.integer("glimpse_size", glimpse_size, minimum=1)
    checks.integer("scales", scales, minimum=1)
    valid = frames.ndim == 4 and frames.shape[1] == 3 and all(frames.shape[2:])
    checks.require(valid, "frames' shape", list(frames.shape), "[N, 3, H, W]")
    check_pixels("frames' dtype", frames)
    check_shape("locations", locations, [len(frames), 2], "these frames")
    check_shape("sizes", sizes, [len(frames), 2], "these frames")
    locations = send(locations.detach(), frames.device).to(exact_dtype(locations.dtype))
    sensor = Sensor(frames[None], glimpse_size, scales, locations.dtype)
    times = torch.arange(len(frames), device=frames.device)
    sizes = read_sizes(sizes, frames)
    return sensor.look(locations, *sensor.aim(torch.zeros_like(times), times, sizes))


class Sensor:
    """Takes glimpses of ``[B, T, 3, H, W]``. What all of them share is worked out only once."""

    def __init__(self, video: Tensor, glimpse_size: int, scales: int, dtype: torch.dtype) -> None:
        self._size, self._dtype = glimpse_size, dtype
        self._factors = [2**scale for scale in range(scales)]
        self._widest = glimpse_size * self._factors[-1]
        self._reader = reader_of(video, self._widest)
        self._span = torch.arange(self._widest, device=video.device)
        self._is_bytes = video.dtype == torch.uint8
        whites = [(255 if self._is_bytes else 1) * factor**2 for factor in self._factors]
        self._whites = send(torch.tensor(whites, dtype=dtype), video.device)[:, None, None, None]

    def aim(self, rows: Tensor, times: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return what ``look`` needs to know of the frames ``video[rows, times]``, a row each."""
        sides = sizes.flip(1)
        return self._reader.find(rows, times), sides.to(self._dtype) / 2, sides[:, :, None]

    def look(self, locations: Tensor, frames: Tensor, halves: Tensor, sides: Tensor) -> Tensor:
        corners = ((locations + 1) * halves - self._widest / 2).round().long()
        # Each glimpse has the numbers of its columns of pixels, and then those of its rows.
        lines = corners[:, :, None] + self._span
        inside = ((lines >= 0) & (lines < sides)).view(-1, 2, 1, 1, self._widest)
        pixels = self._reader.read(frames, lines)
        if self._is_bytes:
            across, down = inside.to(torch.uint8).unbind(1)
            pixels *= across * down.mT
            # An int16 can hold the sum of 2**7 bytes, and no more.
            pixels = pixels.to(torch.int16 if self._factors[-1] <= 2**7 else self._dtype)
        else:  # A product is far faster, but float padding may hold NaN.
            across, down = inside.unbind(1)
            pixels = pixels.where(across & down.mT, 0).to(self._dtype)
        sums = torch.stack([self._add_squares(pixels, factor) for factor in self._factors], 1)
        return (sums / self._whites).flatten(1, 2).contiguous()

    def _add_squares(self, pixels: Tensor, factor: int) -> Tensor:
        """Shrink the middle of ``pixels``. Two sums take a fraction of ``avg_pool2d``'s time."""
        margin = (self._widest - self._size * factor) // 2
        middle = slice(margin, margin + self._size * factor)
        if factor == 1:
            return pixels[:, :, middle, middle]
        # Whole rows are added faster than parts of them, so the columns are cut afterwards.
        bands = pixels[:, :, middle].unflatten(2, (-1, factor)).sum(3, dtype=pixels.dtype)
        adding = pixels.dtype if factor**2 <= 2**7 else self._dtype
        return torch.sum(bands[..., middle].unflatten(3, (-1, factor)), 4, dtype=adding)

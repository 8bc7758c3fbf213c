"""From YUV samples to cropped, scaled RGB, with torch, on the device that holds them."""

from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from gpuload.decode.color import yuv_to_rgb
from gpuload.plan.geometry import AxisCrop

_MOST_SHRINKING = 64
"""Torch's CUDA kernel runs out of shared memory if one step shrinks a side about 90 times."""


def planes_to_rgb(
    luma: Tensor, chroma: Tensor, y: AxisCrop, x: AxisCrop, colorspace: int, full_range: bool
) -> Tensor:
    """Take uint8 or uint16 ``[frames, 1 or 2, rows, columns]`` to uint8 ``[frames, 3, H, W]``.

    Colour is converted last, on the few pixels.
    """

    def scaled(planes: Tensor) -> Tensor:
        whole = _resized(planes.float(), y.scaled, x.scaled)
        return whole[:, :, y.start : y.stop, x.start : x.stop]

    weights = _weights(colorspace, full_range, luma.element_size(), luma.is_cuda)
    weights = weights.to(luma.device, non_blocking=True)
    rgb = torch.addcmul(weights[3], scaled(luma), weights[0])
    chroma = scaled(chroma)
    rgb.addcmul_(chroma[:, :1], weights[1]).addcmul_(chroma[:, 1:], weights[2])
    return rgb.round_().clamp_(0, 255).to(torch.uint8)


def _resized(planes: Tensor, height: int, width: int) -> Tensor:
    while planes.shape[2:] != (height, width):
        rows, columns = planes.shape[2:]
        size = max(height, rows // _MOST_SHRINKING + 1), max(width, columns // _MOST_SHRINKING + 1)
        planes = interpolate(planes, size, mode="bilinear", antialias=True)
    return planes


@cache
def _weights(colorspace: int, full_range: bool, sample_bytes: int, is_pinned: bool) -> Tensor:
    """Return ``[4, 3, 1, 1]``: what Y, U, V and 1 each add to R, G and B.

    It stays on the host, from where any stream can take it without making the host wait.
    """
    matrix = yuv_to_rgb(colorspace, full_range)[:3].T
    if sample_bytes == 2:  # The 10 bits lie at the top of 16.
        matrix[:3] /= 256
    weights = torch.from_numpy(matrix).float().contiguous().reshape(4, 3, 1, 1)
    return weights.pin_memory() if is_pinned else weights

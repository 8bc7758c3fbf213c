"""From a decoder's planes to cropped, scaled RGB, with torch, on the device that holds them."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from gpuload.decode.color import yuv_to_rgb
from gpuload.decode.regions import region_of
from gpuload.index.types import StreamInfo
from gpuload.plan.geometry import StoredCrop

_MOST_SHRINKING = 64
"""Torch's CUDA kernel runs out of shared memory if one step shrinks a side about 90 times."""


def crop_to_rgb(pictures: Sequence[Tensor], stream: StreamInfo, crop: StoredCrop) -> Tensor:
    """Return uint8 ``[frames, 3, H, W]``, flipped. Colour is converted last, on the few pixels."""
    y, x = region_of(crop.y, stream.height, 2), region_of(crop.x, stream.width, 2)
    sample_bytes = pictures[0].shape[1] // stream.width
    columns = slice(x.start * sample_bytes, (x.start + x.length) * sample_bytes)

    def samples(first_row: int, rows: int) -> Tensor:
        stack = torch.stack([own[first_row : first_row + rows, columns] for own in pictures])
        return (stack if sample_bytes == 1 else stack.view(torch.uint16)).float()

    def scaled(planes: Tensor) -> Tensor:
        return _resized(planes, y.scaled, x.scaled)[:, :, y.keep, x.keep]

    luma = scaled(samples(y.start, y.length)[:, None])
    interleaved = samples(stream.height + y.start // 2, y.length // 2)
    chroma = scaled(interleaved.unflatten(2, (-1, 2)).permute(0, 3, 1, 2))
    weights = _weights(stream.colorspace, stream.full_range, sample_bytes, luma.device)
    rgb = torch.addcmul(weights[3], luma, weights[0])
    rgb.addcmul_(chroma[:, :1], weights[1]).addcmul_(chroma[:, 1:], weights[2])
    pixels = rgb.round_().clamp_(0, 255).to(torch.uint8)
    return pixels.flip(crop.flipped_axes) if crop.flipped_axes else pixels


def _resized(planes: Tensor, height: int, width: int) -> Tensor:
    while planes.shape[2:] != (height, width):
        rows, columns = planes.shape[2:]
        size = max(height, rows // _MOST_SHRINKING + 1), max(width, columns // _MOST_SHRINKING + 1)
        planes = interpolate(planes, size, mode="bilinear", antialias=True)
    return planes


@cache
def _weights(colorspace: int, full_range: bool, sample_bytes: int, device: torch.device) -> Tensor:
    """Return ``[4, 3, 1, 1]``: what Y, U, V and 1 each add to R, G and B."""
    matrix = yuv_to_rgb(colorspace, full_range)[:3].T
    if sample_bytes == 2:  # The 10 bits lie at the top of 16.
        matrix[:3] /= 256
    return torch.tensor(matrix, dtype=torch.float32, device=device).reshape(4, 3, 1, 1)

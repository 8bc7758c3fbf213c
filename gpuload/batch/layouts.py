"""Where a batch's pixels and padding lie, in the two orders that its axes can have.

Until a batch is handed over, all code sees ``[B, T, 3, H, W]``. For the other layout that is a view
of memory which is in the final order already, so nothing is copied at the end.
"""

from collections.abc import Sequence
from typing import Literal, TypeVar

import torch
from torch import Tensor

from gpuload._common.buffers import Bytes

Layout = Literal["BTCHW", "BCTHW"]

Video = TypeVar("Video", Bytes, Tensor)


def swapped(video: Video, layout: Layout) -> Video:
    """View ``[B, T, 3, H, W]`` in ``layout``, or what is in ``layout`` as ``[B, T, 3, H, W]``."""
    return video.swapaxes(1, 2) if layout == "BCTHW" else video


def shape_in(layout: Layout, shape: Sequence[int]) -> list[int]:
    """Return the shape that ``[B, T, 3, H, W]`` has in ``layout``."""
    return [shape["BTCHW".index(axis)] for axis in layout]


def zeros_in(layout: Layout, shape: Sequence[int], device: torch.device) -> Tensor:
    """Return a uint8 ``[B, T, 3, H, W]`` whose memory is in ``layout``."""
    return swapped(torch.zeros(shape_in(layout, shape), dtype=torch.uint8, device=device), layout)


def zero_padding(video: Video, extents: Sequence[Sequence[int]]) -> None:
    """Write 0 outside each row's frames, height and width, in ``[B, T, 3, H, W]``."""
    _, slots, _, full_height, full_width = video.shape
    for row, (length, height, width) in enumerate(extents):
        if length < slots:
            video[row, length:] = 0
        if length and height < full_height:
            video[row, :length, :, height:] = 0
        if length and width < full_width:
            video[row, :length, :, :height, width:] = 0

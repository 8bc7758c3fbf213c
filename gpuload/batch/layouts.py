"""The two orders that a batch's axes can have.

Until a batch is handed over, all code sees ``[B, T, 3, H, W]``. For the other layout that is a view
of memory which is in the final order already, so nothing is copied at the end.
"""

from collections.abc import Sequence
from typing import Literal, TypeVar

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

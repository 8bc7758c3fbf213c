"""Trial videos, in which a wrong frame, flip, crop or colour conversion is plain to see."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from gpuload._common.encode import write_video

FPS = 10
FRAMES = 24
SIZE = (200, 264)
"""Above the GPU decoder's least size, and like 1080p not a whole number of macroblocks."""
TOLERANCE = 3.0
"""How far two right decodes of a frame may differ, as a mean over its pixels, of 255."""

_STRUCTURE = "crf=12:keyint=8:min-keyint=8:scenecut=0:bframes=3:b-adapt=0:open-gop=0"
ENCODERS = {
    "h264": ("libx264", {"preset": "veryfast", "x264-params": _STRUCTURE}),
    "hevc": (
        "libx265",
        {"preset": "veryfast", "x265-params": f"{_STRUCTURE}:log-level=none:pools=none"},
    ),
    "vp9": ("libvpx-vp9", {"crf": "10", "b": "0", "g": "8", "deadline": "realtime"}),
}
_GOLDEN_ANGLE = 2.39996


def write_pattern(
    path: Path,
    codec: str,
    *,
    size: tuple[int, int] = SIZE,
    pixel_format: str = "yuv420p",
    colorspace: int = 2,
    full_range: bool = False,
) -> None:
    """Write three GOPs, with B pictures if the codec has them."""
    encoder, options = ENCODERS[codec]
    write_video(
        path,
        _frames(*size),
        fps=FPS,
        encoder=encoder,
        options=options,
        pixel_format=pixel_format,
        colorspace=colorspace,
        full_range=full_range,
    )


def _frames(height: int, width: int) -> Iterator[NDArray[np.uint8]]:
    """Each has its own hue, over slopes of grey and moving waves of colour."""
    across, down = np.linspace(-1, 1, width)[:, None], np.linspace(-1, 1, height)[:, None, None]
    phases = np.arange(3) * 2 * np.pi / 3
    for number in range(FRAMES):
        hue = 128 + 50 * np.cos(number * _GOLDEN_ANGLE + phases)
        columns = 20 * across + 15 * np.cos(7 * across + number / 3 + phases)
        rows = 12 * down + 25 * np.cos(9 * down - number / 4 + phases)
        yield ((hue + columns).astype(np.int16) + rows.astype(np.int16)).astype(np.uint8)


def difference(a: torch.Tensor, b: torch.Tensor) -> float:
    """The worst frame's mean absolute difference between two videos ``[..., 3, H, W]``."""
    if a.shape != b.shape:
        return float("inf")
    return float((a.cpu().float() - b.cpu().float()).abs().mean(dim=(-3, -2, -1)).max())

"""Trial videos, in which a wrong frame, flip, crop or colour conversion is plain to see."""

import os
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

_STRUCTURE = "crf=12:keyint=8:min-keyint=8:scenecut=0:bframes=3:b-adapt=0:open-gop={open_gops:d}"
_MPEG = {"g": "8", "bf": "3", "qmin": "2", "qmax": "2", "sc_threshold": "1000000000"}
ENCODERS = {
    "h264": ("libx264", {"preset": "veryfast", "x264-params": _STRUCTURE}),
    "hevc": (
        "libx265",
        {"preset": "veryfast", "x265-params": f"{_STRUCTURE}:log-level=none:pools=none"},
    ),
    "vp9": ("libvpx-vp9", {"crf": "10", "b": "0", "g": "8", "deadline": "realtime"}),
    "av1": ("libsvtav1", {"crf": "15", "g": "8", "preset": "10", "svtav1-params": "lp=1"}),
    "mpeg2video": ("mpeg2video", _MPEG),
    "mpeg4": ("mpeg4", _MPEG),
}
_GOLDEN_ANGLE = 2.39996
_SATURATED_SHARE = 0.2
"""Of the rows, at the bottom. A decoder that clips colours too soon shows it there."""


def encoder_for(codec: str, *, open_gops: bool = False) -> tuple[str, dict[str, str]]:
    """Return an encoder and its options. The GOPs of MPEG-2 and MPEG-4 are always open."""
    if codec == "av1":  # SVT-AV1 has no other way to be told not to print its settings.
        os.environ.setdefault("SVT_LOG", "1")
    encoder, templates = ENCODERS[codec]
    return encoder, {name: value.format(open_gops=open_gops) for name, value in templates.items()}


def write_pattern(
    path: Path,
    codec: str,
    *,
    size: tuple[int, int] = SIZE,
    pixel_format: str = "yuv420p",
    colorspace: int = 2,
    full_range: bool = False,
    open_gops: bool = False,
    variation: int = 0,
) -> None:
    """Write three GOPs, with B pictures if it can. Each ``variation`` has other pictures."""
    encoder, options = encoder_for(codec, open_gops=open_gops)
    write_video(
        path,
        _frames(*size, variation),
        fps=FPS,
        encoder=encoder,
        options=options,
        pixel_format=pixel_format,
        colorspace=colorspace,
        full_range=full_range,
    )


def _frames(height: int, width: int, variation: int) -> Iterator[NDArray[np.uint8]]:
    """Each has its own hue, over slopes of grey and moving waves of colour, above a rainbow."""
    across, down = np.linspace(-1, 1, width)[:, None], np.linspace(-1, 1, height)[:, None, None]
    phases = np.arange(3) * 2 * np.pi / 3
    hue_shift, wave_shift = np.random.default_rng(variation).uniform(0, 2 * np.pi, 2)
    rainbow = (128 + 200 * np.cos(4 * across + phases)).clip(0, 255)
    rainbow_share = ((down - 1) / _SATURATED_SHARE + 2).clip(0, 1).astype(np.float32)
    for number in range(FRAMES):
        hue = 128 + 50 * np.cos(number * _GOLDEN_ANGLE + phases + hue_shift)
        columns = 20 * across + 15 * np.cos(7 * across + number / 3 + phases)
        rows = 12 * down + 25 * np.cos(9 * down - number / 4 + phases + wave_shift)
        waves = (hue + columns).astype(np.float32) + rows.astype(np.float32)
        yield (waves + rainbow_share * (rainbow.astype(np.float32) - waves)).astype(np.uint8)


def difference(a: torch.Tensor, b: torch.Tensor) -> float:
    """The worst frame's mean absolute difference between two videos ``[..., 3, H, W]``."""
    if a.shape != b.shape:
        return float("inf")
    return float((a.cpu().float() - b.cpu().float()).abs().mean(dim=(-3, -2, -1)).max())

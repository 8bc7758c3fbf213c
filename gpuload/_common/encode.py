"""Writing RGB frames as a video file, with the encoders that come inside PyAV."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fractions import Fraction
from itertools import accumulate, chain
from pathlib import Path
from typing import cast

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from numpy.typing import NDArray

MATRICES = {
    1: Colorspace.ITU709,
    4: Colorspace.FCC,
    7: Colorspace.SMPTE240M,
    9: Colorspace.BT2020,
}
"""The colour matrix for each of FFmpeg's ``AVColorSpace`` tags that is not read as BT.601."""

_TICK_S = Fraction(1, 120_000)
"""Exact at 24, 25, 30, 50 and 60 fps, and at their NTSC rates."""


@contextmanager
def keeping_priority() -> Iterator[None]:
    """Under root, SVT-AV1 makes the thread that opens it a real-time one, which starves others."""
    if not hasattr(os, "sched_getscheduler"):
        yield
        return
    policy, priority = os.sched_getscheduler(0), os.sched_getparam(0)
    try:
        yield
    finally:
        if os.sched_getscheduler(0) != policy:
            os.sched_setscheduler(0, policy, priority)


@keeping_priority()
def write_video(
    path: Path,
    frames: Iterable[NDArray[np.uint8]],
    *,
    fps: int | Fraction,
    encoder: str = "libx264",
    options: Mapping[str, str] | None = None,
    pixel_format: str = "yuv420p",
    colorspace: int = 2,
    full_range: bool = False,
    transfer: int = 2,
    edges_s: Sequence[float] | None = None,
    mp4_comment: str | None = None,
) -> None:
    """Encode ``[H, W, 3]`` frames.

    Args:
        colorspace: An ``AVColorSpace``. 2 is no tag.
        transfer: An ``AVColorTransferCharacteristic``, likewise.
        edges_s: When each frame begins, and then when the last ends. For no B pictures only.
        mp4_comment: Makes the file an MP4 with this comment, whatever its suffix.
    """
    frames = iter(frames)
    first = next(frames)
    color_range = ColorRange.JPEG if full_range else ColorRange.MPEG
    reformatter = VideoReformatter()
    ticks = _ticks(edges_s or [])
    lengths = dict(zip(ticks, np.diff(ticks).tolist(), strict=False))
    # On a full disk, PyAV would leave a file of its own open, and its space taken.
    with path.open("wb") as file, av.open(file, "w", "mp4" if mp4_comment else None) as container:

        def encode(frame: av.VideoFrame | None) -> None:
            for packet in stream.encode(frame):
                if ticks:
                    packet.duration = lengths[cast(int, packet.pts)]
                container.mux(packet)

        if mp4_comment:
            container.metadata["comment"] = mp4_comment
        stream = cast(av.VideoStream, container.add_stream(encoder, fps, dict(options or {})))
        if ticks:
            stream.time_base = stream.codec_context.time_base = _TICK_S
        stream.codec_context.height, stream.codec_context.width = first.shape[:2]
        stream.codec_context.pix_fmt = pixel_format
        stream.codec_context.thread_count = 1  # So that the bytes do not depend on the machine.
        stream.codec_context.colorspace = colorspace
        stream.codec_context.color_range = color_range
        stream.codec_context.color_trc = transfer
        for number, pixels in enumerate(chain([first], frames)):
            frame = reformatter.reformat(
                av.VideoFrame.from_ndarray(pixels, "rgb24"),
                format=pixel_format,
                dst_colorspace=MATRICES.get(colorspace, Colorspace.ITU601),
                dst_color_range=color_range,
                interpolation="AREA",  # Closest, once decoders have repeated each chroma sample.
                threads=1,
            )
            if ticks:
                frame.pts, frame.time_base = ticks[number], _TICK_S
            encode(frame)
        encode(None)


def _ticks(times_s: Sequence[float]) -> list[int]:
    """Each is later than the one before, as a muxer requires."""
    rounded = (round(time_s * _TICK_S.denominator) for time_s in times_s)
    return list(accumulate(rounded, lambda before, tick: max(before + 1, tick)))

"""Writing RGB frames as a video file, with the encoders that come inside PyAV."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from itertools import chain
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
) -> None:
    """Encode ``[H, W, 3]`` frames. ``colorspace`` is an ``AVColorSpace``; 2 is no tag."""
    frames = iter(frames)
    first = next(frames)
    color_range = ColorRange.JPEG if full_range else ColorRange.MPEG
    reformatter = VideoReformatter()
    with av.open(str(path.absolute()), "w") as container:
        stream = cast(av.VideoStream, container.add_stream(encoder, fps, dict(options or {})))
        stream.height, stream.width = first.shape[:2]
        stream.pix_fmt = pixel_format
        stream.codec_context.thread_count = 1  # So that the bytes do not depend on the machine.
        stream.codec_context.colorspace = colorspace
        stream.codec_context.color_range = color_range
        for pixels in chain([first], frames):
            frame = reformatter.reformat(
                av.VideoFrame.from_ndarray(pixels, "rgb24"),
                format=pixel_format,
                dst_colorspace=MATRICES.get(colorspace, Colorspace.ITU601),
                dst_color_range=color_range,
                threads=1,
            )
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))

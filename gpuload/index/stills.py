"""Indexing a still picture as a video of one frame."""

import numpy as np

from gpuload.index.picture_headers import picture_stream
from gpuload.index.types import SAME_TIME_S, VideoIndex
from gpuload.sources.files import SourceFile
from gpuload.sources.locations import Location

_DURATION_S = SAME_TIME_S
"""Times this near are equal, so no ``fps`` takes the frame twice."""

_STREAMS_OF_JPEGS = (".mjpeg", ".mjpg")


def index_still(
    path: Location, file: SourceFile, fingerprint: tuple[int, int]
) -> VideoIndex | None:
    """Index a picture from its header and its end, or return ``None`` if the file is not one."""
    if path.suffix.lower() in _STREAMS_OF_JPEGS:
        return None
    size = fingerprint[0]
    with file.borrowed() as raw:
        stream = picture_stream(raw, size)
    if stream is None:
        return None
    zero = np.zeros(1, np.int32)
    return VideoIndex(
        path=path,
        fingerprint=fingerprint,
        stream=stream,
        positions=zero,
        sizes=np.array([size]),
        direct=True,
        order=zero,
        has_silent_packets=False,
        keyframes=zero,
        keyframe_timestamps=zero,
        closed_gops=True,
        frame_packets=zero,
        times_s=np.zeros(1),
        duration_s=_DURATION_S,
        damage=None,
    )

"""Stage 2: what one file holds, and where: frame times, keyframes, packets, size and colour."""

from gpuload.index.build import MAX_FRAME_PIXELS, build_index
from gpuload.index.store import IndexStore, VideoFile
from gpuload.index.types import Orientation, StreamInfo, VideoIndex

__all__ = [
    "MAX_FRAME_PIXELS",
    "IndexStore",
    "Orientation",
    "StreamInfo",
    "VideoFile",
    "VideoIndex",
    "build_index",
]

"""Stage 2: what one file holds, and where: frame times, keyframes, packets, size and colour."""

from gpuload.index.build import build_index
from gpuload.index.container import MAX_FRAME_PIXELS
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

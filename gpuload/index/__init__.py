"""Stage 2: what one file holds, and where: frame times, keyframes, packets, size and colour."""

from gpuload.index.build import build_index
from gpuload.index.types import Orientation, StreamInfo, VideoIndex

__all__ = ["Orientation", "StreamInfo", "VideoIndex", "build_index"]

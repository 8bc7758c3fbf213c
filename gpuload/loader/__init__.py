"""Stage 7: runs the other stages ahead of the training loop."""

from gpuload.loader.array.loader import ArrayLoader
from gpuload.loader.video.loader import VideoLoader

__all__ = ["ArrayLoader", "VideoLoader"]

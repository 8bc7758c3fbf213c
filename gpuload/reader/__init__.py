"""One video by itself, through the loader's stages but with no epoch and no threads that last."""

from gpuload.reader.reader import VideoReader

__all__ = ["VideoReader"]

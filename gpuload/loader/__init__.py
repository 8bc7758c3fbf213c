"""Runs the other stages ahead of the loop. ``video/pipeline.py`` follows one batch through them."""

from gpuload.loader.array.loader import ArrayLoader
from gpuload.loader.video.loader import VideoLoader

__all__ = ["ArrayLoader", "VideoLoader"]

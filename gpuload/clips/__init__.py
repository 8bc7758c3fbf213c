"""Which spans of which files to load, and their labels. No video is opened."""

from gpuload.clips.clip import Clip

__all__ = ["Clip"]

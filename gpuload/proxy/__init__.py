"""Small copies of videos that decode quickly, and keep their sources' timelines."""

from gpuload.proxy.cache import build_cache
from gpuload.proxy.transcode import Recipe

__all__ = ["Recipe", "build_cache"]

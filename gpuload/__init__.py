"""A fast, exact loader of variable-length video clips for PyTorch.

The public names are those listed here and in ``gpuload.nn``. Every other module is private.
"""

from gpuload import nn
from gpuload.batch import ArrayBatch, Batch
from gpuload.batch.collate import collate
from gpuload.clips import Clip
from gpuload.clips.errors import ClipError
from gpuload.clips.segments import Segment
from gpuload.clipset import ClipSet
from gpuload.loader import ArrayLoader, VideoLoader
from gpuload.loader.reports import Description, Stats
from gpuload.reader import VideoReader

__all__ = [
    "ArrayBatch",
    "ArrayLoader",
    "Batch",
    "Clip",
    "ClipError",
    "ClipSet",
    "Description",
    "Segment",
    "Stats",
    "VideoLoader",
    "VideoReader",
    "collate",
    "nn",
]

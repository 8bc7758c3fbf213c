"""Stage 6: from decoded frames to a padded ``Batch`` with its mask, labels, dtype and device."""

from gpuload.batch.array_batch import ArrayBatch
from gpuload.batch.assemble import assemble, filler
from gpuload.batch.batch import Batch
from gpuload.batch.canvas import Canvas
from gpuload.batch.collate import collate
from gpuload.batch.lane import Lane
from gpuload.batch.padded import Padded
from gpuload.batch.pixels import PixelFormat

__all__ = [
    "ArrayBatch",
    "Batch",
    "Canvas",
    "Lane",
    "Padded",
    "PixelFormat",
    "assemble",
    "collate",
    "filler",
]

"""Per-frame features in place of video: what ``clips``, ``index`` and ``cut`` are for arrays."""

from gpuload.arrays.dataset import Dataset, Inputs
from gpuload.arrays.rows import Rows

__all__ = ["Dataset", "Inputs", "Rows"]

"""From decoded frames to a padded batch with its mask, labels, dtype and device."""

from gpuload.batch.array_batch import ArrayBatch
from gpuload.batch.batch import Batch
from gpuload.batch.collate import collate

__all__ = ["ArrayBatch", "Batch", "collate"]

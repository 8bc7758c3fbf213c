"""Putting a batch's other fields beside its video."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from gpuload.batch.batch import Batch
from gpuload.batch.lane import send
from gpuload.batch.padded import Labels, map_labels, no_label
from gpuload.batch.pixels import PixelFormat
from gpuload.plan import PlannedClip


def assemble(rows: Sequence[PlannedClip], video: torch.Tensor, pixels: PixelFormat) -> Batch:
    """Make the batch on the device of ``video``, which holds ``rows`` as padded uint8."""
    extents = [row.extent for row in rows]
    times_s = np.full(video.shape[:2], np.nan)
    for padded, row in zip(times_s, rows, strict=True):
        padded[: len(row.frames)] = row.times_s
    with torch.device("cpu"):  # Whatever the user's default device is.
        batch = Batch(
            video=pixels.convert(video, extents),
            mask=torch.from_numpy(~np.isnan(times_s)),
            labels=_labels([row.clip.label for row in rows]),
            sizes=torch.tensor([extent[1:] for extent in extents]),
            lengths=torch.tensor([extent[0] for extent in extents]),
            indices=torch.tensor([row.position for row in rows]),
            times_s=torch.from_numpy(times_s),
            boxes=torch.tensor([row.box for row in rows], dtype=torch.float32),
            flipped=torch.tensor([row.crop.flipped for row in rows]),
        )
    return batch._map(partial(send, device=video.device))


def filler(label: Any, size: Sequence[int], dtype: torch.dtype, device: torch.device) -> Batch:
    """Make a batch of one row with no real frame, whose labels are shaped like ``label``."""
    with torch.device("cpu"):
        batch = Batch(
            video=torch.zeros(1, 1, 3, *size, dtype=dtype),
            mask=torch.tensor([[False]]),
            labels=map_labels(_labels([label]), lambda x: x.fill_(no_label(x.dtype))),
            sizes=torch.tensor([size]),
            lengths=torch.tensor([0]),
            indices=torch.tensor([-1]),
            times_s=torch.tensor([[torch.nan]], dtype=torch.float64),
            boxes=torch.zeros(1, 4, dtype=torch.float32),
            flipped=torch.tensor([False]),
        )
    return batch._map(partial(send, device=device))


def _labels(labels: list[Any]) -> Labels:
    if labels[0] is None:
        return None
    if isinstance(labels[0], dict):
        return {head: _stack([label[head] for label in labels]) for head in labels[0]}
    return _stack(labels)


def _stack(values: list[Any]) -> torch.Tensor:
    array = np.array(values)
    return torch.from_numpy(array.astype(np.float32 if array.dtype.kind == "f" else np.int64))

"""The work of making one batch of features."""

import threading
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from gpuload._common.workers import Workers
from gpuload.arrays import Dataset, Rows
from gpuload.arrays.labels import Heads
from gpuload.batch import ArrayBatch
from gpuload.batch.padded import Labels, map_labels, no_label
from gpuload.plan import Batching

_BYTES_A_TASK = 1 << 20
_TARGET_DTYPES = {"b": np.bool_, "i": np.int64, "u": np.int64, "f": np.float32}


class ArrayJob:
    """Reads each row straight into its place. With no ``positions``, it makes a filler row."""

    def __init__(
        self, data: Dataset, rows: Rows, batching: Batching, workers: Workers, positions: list[int]
    ) -> None:
        self._data = data
        self._indices, self._starts, self._lengths = rows.locate(np.array(positions or [0]))
        if not positions:
            self._indices[0], self._lengths[0] = -1, 0
        steps = int(batching.padded(self._lengths).max()) if positions else 1
        self._mask = np.arange(steps) < self._lengths[:, None]
        self._features = np.empty(self._mask.shape + data.features.frame_shape, data.features.dtype)
        self._targets: Heads = {
            head: np.empty(self._mask.shape + column.frame_shape, _TARGET_DTYPES[column.dtype.kind])
            for head, column in data.targets.items()
        }
        together = max(_BYTES_A_TASK // self._features[0].nbytes, 1)
        self._waits = [
            workers.submit(partial(self._read, slice(first, first + together), workers.stopping))
            for first in range(0, len(self._mask), together)
        ]

    def wait(self) -> dict[str, float]:
        while self._waits:  # With no threads they refer to this job, which would outlive its use.
            self._waits.pop(0)()
        return {"read": 1.0}

    def outcome(self) -> ArrayBatch:
        """Return the batch, on the CPU."""
        features = torch.from_numpy(self._features)
        labels = _tensors({head: table[self._indices] for head, table in self._data.labels.items()})
        if not self._lengths[0]:
            labels = map_labels(labels, lambda x: x.fill_(no_label(x.dtype)))
        return ArrayBatch(
            features=features.view(torch.bfloat16) if self._data.features.bfloat16 else features,
            mask=torch.from_numpy(self._mask),
            labels=labels,
            targets=_tensors(self._targets),
            lengths=torch.from_numpy(self._lengths),
            indices=torch.from_numpy(self._indices),
            starts=torch.from_numpy(self._starts),
        )

    def _read(self, rows: slice, stopping: threading.Event) -> None:
        columns = [(self._data.features, self._features, 0)] + [
            (self._data.targets[head], padded, _padding(padded))
            for head, padded in self._targets.items()
        ]
        spans = np.column_stack([x[rows] for x in (self._indices, self._starts, self._lengths)])
        for column, padded, padding in columns:
            for row, (number, start, length) in zip(padded[rows], spans.tolist(), strict=True):
                if length and not stopping.is_set():
                    column.read(number, start, row[:length])
                row[length:] = padding


def _padding(target: NDArray[Any]) -> int:
    return no_label(torch.from_numpy(target).dtype)


def _tensors(heads: Heads) -> Labels:
    if None in heads:
        return torch.from_numpy(heads[None])
    return {str(head): torch.from_numpy(values) for head, values in heads.items()} or None

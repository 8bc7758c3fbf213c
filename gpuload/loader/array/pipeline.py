"""The way of one batch of features: each row is read straight into its place."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from gpuload._common.watch import Step
from gpuload.arrays.column import Column
from gpuload.arrays.dataset import Dataset
from gpuload.arrays.windows import ArrayWindows
from gpuload.batch import ArrayBatch
from gpuload.batch.padded import FILLER_INDEX, shared_fields
from gpuload.batch.transfer import send
from gpuload.labels.heads import from_heads
from gpuload.labels.tensors import empty_targets
from gpuload.loader.pipeline import Pipeline
from gpuload.loader.reports import Stats, waiting
from gpuload.loader.runtime import RuntimeOptions
from gpuload.loader.schedule import RankEpoch
from gpuload.plan.choosing import Pick
from gpuload.plan.packing import Batching

_BYTES_A_TASK = 1 << 20


class IndexedArrays(NamedTuple):
    """All that is settled before the first batch."""

    data: Dataset
    windows: ArrayWindows
    batching: Batching
    dtype: torch.dtype | None
    device: torch.device


class StartedBatch(NamedTuple):
    batch: ArrayBatch
    """It is on the CPU, and its features and targets are still being read."""
    reads: list[Callable[[], None]]


class ArrayPipeline(Pipeline[StartedBatch]):
    def __init__(
        self, arrays: IndexedArrays, epoch: RankEpoch, runtime: RuntimeOptions, stats: Stats
    ) -> None:
        columns = [arrays.data.features, *arrays.data.targets.values()]
        reads_files = any(column.reads_files for column in columns)
        super().__init__(epoch.steps, runtime, stats, reads_files=reads_files)
        self._arrays = arrays

    def _start(self, picks: list[Pick]) -> StartedBatch:
        data, windows, batching, *_ = self._arrays
        if picks:
            numbers, starts, lengths = windows.locate(np.array([p.clip_number for p in picks]))
            shape = len(picks), int(batching.padded(lengths).max())
        else:
            numbers, starts, lengths = np.array([[FILLER_INDEX], [0], [0]])
            shape = 1, 1

        features = np.empty(shape + data.features.frame_shape, data.features.dtype)
        columns, targets = [(data.features, features, 0)], {}
        for head, column in data.targets.items():
            values, padding = empty_targets(shape + column.frame_shape, column.dtype)
            targets[head] = torch.from_numpy(values)
            columns.append((column, values, padding))

        rows = list(enumerate(np.column_stack([numbers, starts, lengths]).tolist()))
        together = max(_BYTES_A_TASK // features[0].nbytes, 1)
        reads = [
            self._workers.submit(partial(self._read, columns, rows[first : first + together]))
            for first in range(0, len(rows), together)
        ]
        labels = {head: torch.from_numpy(table[numbers]) for head, table in data.labels.items()}
        batch = ArrayBatch(
            features=torch.from_numpy(features),
            targets=from_heads(targets),
            starts=torch.from_numpy(starts),
            **shared_fields(from_heads(labels), numbers, lengths, shape[1]),
        )
        return StartedBatch(batch, reads)

    def _read(
        self, columns: list[tuple[Column, NDArray[Any], int]], rows: list[tuple[int, list[int]]]
    ) -> None:
        for column, padded, padding in columns:
            for row, (number, start, length) in rows:
                if length:
                    with Step("reading", column.name(number)):  # It may be a map of a file.
                        column.read(number, start, padded[row, :length])
                padded[row, length:] = padding

    def _finish(self, started: StartedBatch) -> ArrayBatch:
        with waiting(self._stats, "read"):
            self._wait_for(started.reads)
        with waiting(self._stats, "batch"):
            batch = started.batch._map(partial(send, device=self._arrays.device))
            if self._arrays.data.features.bfloat16:
                batch.features = batch.features.view(torch.bfloat16)
            batch.features = batch.features.to(self._arrays.dtype or batch.features.dtype)
        return batch

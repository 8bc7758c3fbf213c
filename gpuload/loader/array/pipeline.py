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
from gpuload.batch.padded import FILLER_INDEX, first_and_last, shared_fields
from gpuload.batch.transfer import send
from gpuload.index.types import Integers
from gpuload.labels.heads import from_heads
from gpuload.labels.tensors import empty_targets
from gpuload.loader.pipeline import Pipeline
from gpuload.loader.reports import Stats, waiting
from gpuload.loader.runtime import RuntimeOptions
from gpuload.loader.schedule import RankEpoch
from gpuload.plan.choosing import Pick
from gpuload.plan.chunks import in_rows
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
    ended: int
    """How many of its rows end their windows."""


class ArrayPipeline(Pipeline[StartedBatch]):
    def __init__(
        self, arrays: IndexedArrays, epoch: RankEpoch, runtime: RuntimeOptions, stats: Stats
    ) -> None:
        columns = [arrays.data.features, *arrays.data.targets.values()]
        reads_files = any(column.reads_files for column in columns)
        super().__init__(epoch.steps, runtime, stats, reads_files=reads_files)
        self._arrays = arrays

    def _start(self, picks: list[Pick]) -> StartedBatch:
        data, batching = self._arrays.data, self._arrays.batching
        placed: list[Pick | None] = [*picks] if picks else [None]
        if batching.chunk_frames:
            placed = in_rows(picks, batching.rows)
        numbers, starts, lengths = self._locate(placed)
        slots = batching.chunk_frames or (int(batching.padded(lengths).max()) if picks else 1)
        shape = len(placed), slots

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
            **shared_fields(from_heads(labels), numbers, lengths, slots),
            **first_and_last(placed),
        )
        return StartedBatch(batch, reads, ended=sum(pick.is_last for pick in picks))

    def _locate(self, placed: list[Pick | None]) -> tuple[Integers, Integers, Integers]:
        """Return each row's array, first frame and length. A filler row has no pick."""
        windows = np.array([pick.clip_number if pick else 0 for pick in placed])
        numbers, starts, lengths = self._arrays.windows.locate(windows)
        for row, pick in enumerate(placed):
            if pick is None:
                numbers[row], starts[row], lengths[row] = FILLER_INDEX, 0, 0
            elif chunk := pick.chunk:
                starts[row], lengths[row] = chunk.start, chunk.stop - chunk.start
        return numbers, starts, lengths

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
        self._stats.clips += started.ended
        return batch

"""Running an array loader: once to check its windows, and then for each batch."""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch

from gpuload._common.workers import Workers
from gpuload.arrays import Dataset, Inputs, Rows
from gpuload.batch import ArrayBatch
from gpuload.batch.lane import send
from gpuload.clips.windows import Windows
from gpuload.loader.array.job import ArrayJob
from gpuload.loader.devices import settle_device
from gpuload.loader.epochs import Delivery, Epochs
from gpuload.loader.reports import ArrayDescription, Description, Stats, waiting
from gpuload.loader.schedule import Schedule


@dataclass(frozen=True, eq=False)
class ArraySettings:
    """A loader's options, checked."""

    inputs: Inputs
    windows: Windows | None
    dtype: torch.dtype | None
    delivery: Delivery

    @cached_property
    def data(self) -> Dataset:
        return Dataset(self.inputs)


class ArrayEpochs(Epochs[ArrayBatch]):
    def __init__(self, settings: ArraySettings, schedule: Schedule, stats: Stats) -> None:
        super().__init__(settings.delivery, schedule, stats)
        self._dtype = settings.dtype
        with waiting(stats, "index"):
            self._device = settle_device(settings.delivery.device)
            self._data = settings.data
        with waiting(stats, "plan"):
            self._rows = Rows(self._data.features.lengths, settings.windows)
            self._lengths = self._rows.lengths()
            self._check_rows()
            schedule.settle(self._lengths[:, None])

    def describe(self) -> Description:
        deal, features = self._schedule.deal(), self._data.features
        frames, padding_share = deal.frames(self._lengths)
        values = int(deal.shapes.prod(axis=1).max(initial=0)) * math.prod(features.frame_shape)
        stored, largest = (
            values * features.dtype.itemsize,
            values * (self._dtype or features.dtype).itemsize,
        )
        # Batches wait on the CPU, as they are stored. The loop holds one while the next arrives.
        ahead = self._delivery.prefetch * (self._device.type == "cpu") + (self._dtype is not None)
        return ArrayDescription(
            clips=len(self._rows),
            batches=self._schedule.steps,
            device=self._device,
            frames=frames,
            padding_share=padding_share,
            largest_batch_bytes=largest,
            peak_bytes=ahead * stored + 2 * largest,
        )

    def _job(self, epoch: int, workers: Workers, positions: list[int]) -> ArrayJob:
        return ArrayJob(self._data, self._rows, self._schedule.batching, workers, positions)

    def _batch(self, made: ArrayBatch) -> ArrayBatch:
        batch = made._map(partial(send, device=self._device))
        batch.features = batch.features.to(self._dtype or batch.features.dtype)
        return batch

    def _check_rows(self) -> None:
        features, longest = self._data.features, self._schedule.batching.longest
        number = int(features.lengths.argmax())
        has = f"{features.name(number)}, has {features.lengths[number]:,} frames"
        if not len(self._rows):
            raise ValueError(
                f"tail='drop' leaves no window: the longest array, {has}. "
                "Lower window, or use tail='keep'."
            )
        if longest and int(self._lengths.max()) > longest:
            raise ValueError(
                f"frame_budget allows {longest:,} frames in a row, and the longest array, {has}. "
                "Raise frame_budget, or cut the arrays with window=."
            )
        if len(short := np.flatnonzero(self._rows.counts == 0)):
            warnings.warn(
                f"tail='drop' leaves out {len(short):,} of {len(features.lengths):,} arrays, such "
                f"as {features.name(int(short[0]))}, as they are shorter than one window.",
                stacklevel=5,
            )

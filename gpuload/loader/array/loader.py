"""The loader of per-frame features."""

import math
import warnings
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from gpuload._common import checks
from gpuload._common.options import options_of
from gpuload._common.wording import counted
from gpuload._common.workers import call_watched
from gpuload.arrays.column import Arrays
from gpuload.arrays.dataset import Dataset, Inputs
from gpuload.arrays.windows import ArrayWindows
from gpuload.batch import ArrayBatch
from gpuload.clips.windows import Tail, WindowRule
from gpuload.loader import state
from gpuload.loader.agreement import lines
from gpuload.loader.agreement.listings import Listing
from gpuload.loader.agreement.reasons import Found
from gpuload.loader.agreement.terms import Terms
from gpuload.loader.array.pipeline import ArrayPipeline, IndexedArrays
from gpuload.loader.base import Loader
from gpuload.loader.ranks import parse_ranks
from gpuload.loader.reports import ArrayDescription, ArrayStats, Description, waiting
from gpuload.loader.runtime import RuntimeOptions, parse_device, settle_device
from gpuload.loader.schedule import RankEpoch, Schedule
from gpuload.loader.weighing import weighed_arrays
from gpuload.plan.chunks import check_chunking
from gpuload.plan.epochs import EpochPlan
from gpuload.plan.packing import Batching
from gpuload.plan.weights import WeightsOption, parse_weights


class ArrayLoader(Loader[IndexedArrays]):
    """Yields padded :class:`ArrayBatch` objects of per-frame features, one epoch for each loop.

    It batches, shares among ranks and resumes as :class:`VideoLoader` does, with a window in the
    place of a clip. Construction opens no file, and only a batch's own frames are ever copied.

    Args:
        arrays: A list of ``[T, ...]`` arrays, tensors or ``.npy`` paths, or one ``[N, T, ...]``.
            An array may be anything with a ``shape``, a ``dtype`` and slicing, as in HDF5 or Zarr.
        time_axis: Which axis of each array is time, such as -1 for ``[2048, T]``. A stack's ``N``
            is not counted. Targets and batches always have time first.
        labels: One label for each array, which all its windows get. A label is a number, a row of
            numbers, or a mapping of names to those. A mapping of names to sequences of labels works
            too.
        targets: A value for each frame, in any form that ``arrays`` takes, or a mapping of names to
            those. They are cut and padded with the features, and arrive in ``batch.targets``.

    Args: Which frames
        window: Cut each array into rows of this many frames. ``None`` makes each array one row.
        step: The number of frames from one window's start to the next. ``None`` is ``window``.
        tail: For the frames after an array's last whole window: ``"keep"`` them in one more,
            shorter window, ``"drop"`` them, or ``"align"`` one more whole window with the end.

    Args: What a batch holds
        dtype: Convert the features to this float dtype, on the device. ``None`` keeps them as they
            are stored.
        transform: A function that is called on each batch, in the thread of your loop. The loop
            gets what it returns.

    Args: How large a batch is
        batch_size: The most rows in a batch. With no ``frame_budget`` either, a batch has 1.
        frame_budget: The most frames in a batch, ``B x T``, padding included.
        chunk_frames: Each row plays an array from start to end, this many frames a step, and then
            takes the next. ``batch.first`` and ``batch.last`` mark an array's ends.
        group_by_length: Put rows of similar length in the same batch, for less padding.
            ``frame_budget`` with ``shuffle`` always does this.
        pad_to_multiple_of: Round ``T``, the length of a batch's rows, up to a multiple of this.

    Args: What an epoch takes
        shuffle: Take the windows of all the arrays in a new order each epoch.
        weights: How likely each array is to be drawn, as one number for each, or ``"balanced"`` to
            make all classes equally likely. It needs ``shuffle``. An epoch then draws arrays with
            replacement, and any one window of each.
        epoch_size: How many rows an epoch draws, with replacement, over all ranks. It needs
            ``shuffle``. ``None`` is as many as there are windows.
        drop_last: Leave out the rows that cannot fill a batch on every rank.
        seed: With the number of the epoch, this decides everything that is random.
        rank: Which share of each epoch to take. ``None`` asks ``torch.distributed``.
        world_size: How many shares there are. ``None`` asks ``torch.distributed``.

    Args: Where and how the work is done
        device: Where batches arrive. ``None`` is the current CUDA device, or else the CPU.
        num_workers: The number of reading threads. ``None`` is one for each core. With 0, a batch
            is made only when the loop asks for it.
        prefetch: How many batches are made ahead of the one that the loop holds.
        timeout_s: A read that makes no progress for so long raises ``TimeoutError``.
            ``None`` waits for ever.
    """

    _new_stats = ArrayStats

    def __init__(
        self,
        arrays: Arrays,
        *,
        time_axis: int = 0,
        labels: Any = None,
        targets: Arrays | Mapping[str, Arrays] | None = None,
        window: int | None = None,
        step: int | None = None,
        tail: Tail = "keep",
        dtype: torch.dtype | None = None,
        batch_size: int | None = None,
        frame_budget: int | None = None,
        chunk_frames: int | None = None,
        group_by_length: bool = False,
        pad_to_multiple_of: int = 1,
        shuffle: bool = False,
        weights: WeightsOption = None,
        epoch_size: int | None = None,
        drop_last: bool = False,
        seed: int = 0,
        device: torch.device | str | int | None = None,
        num_workers: int | None = None,
        prefetch: int = 2,
        timeout_s: float | None = 300,
        rank: int | None = None,
        world_size: int | None = None,
        transform: Callable[[ArrayBatch], Any] | None = None,
    ) -> None:
        self._inputs, self._dtype = Inputs.parse(arrays, labels, targets, time_axis), dtype
        batching = Batching(
            batch_size,
            frame_budget,
            shuffle,
            drop_last,
            group_by_length,
            pad_to_multiple_of,
            weights=parse_weights(weights, weighed_arrays(self._inputs)),
            epoch_size=epoch_size,
            chunk_frames=chunk_frames,
        )
        check_chunking(batching, window=window)
        checks.integer("window", window, minimum=1, optional=True)
        checks.integer("step", step, minimum=1, optional=True)
        if window is None and (step is not None or tail != "keep"):
            raise ValueError("step and tail need a window, such as window=100.")
        if window and batching.longest and window > batching.longest:
            raise ValueError(
                f"window={window} is more than the {batching.longest} frames that frame_budget "
                "allows. Raise frame_budget."
            )
        valid = dtype is None or (isinstance(dtype, torch.dtype) and dtype.is_floating_point)
        checks.require(valid, "dtype", dtype, "a float dtype, such as torch.float32, or None")
        self._rule = WindowRule(int(window), int(step or window), tail) if window else None
        runtime = RuntimeOptions(parse_device(device), num_workers, prefetch, transform, timeout_s)
        self._options: dict[str, Any] = {
            "window": window,
            "step": step or window,
            "tail": tail,
            "dtype": dtype,
        } | ({"time_axis": time_axis} if time_axis else {})
        self._options |= options_of(batching) | {"seed": seed}
        ranks, features = parse_ranks(rank, world_size), self._inputs.features
        amount = counted(len(features), "array") if isinstance(features, list) else "one stack"
        terms = Terms(self._options, amount, partial(lines.given_arrays, self._inputs), ranks)
        super().__init__(Schedule(batching, seed, ranks), runtime, terms)

    @cached_property
    def _data(self) -> Dataset:
        return call_watched(partial(Dataset, self._inputs), self._runtime.timeout_s)

    def _identify(self) -> state.Identity:
        return state.identify_arrays(self._options, self._data)

    def _open(self) -> IndexedArrays:
        with waiting(self._stats, "index"):
            device, data = settle_device(self._runtime.device), self._data
        with waiting(self._stats, "plan"):
            windows = ArrayWindows(data.features.lengths, self._rule)
            lengths = windows.lengths()
            self._check_windows(windows, int(lengths.max(initial=0)))
            if weights := self._schedule.batching.weights:
                weights.require_count(weighed_arrays(data))
            self._schedule.settle(lengths[:, None], windows.counts)
        return IndexedArrays(data, windows, self._schedule.batching, self._dtype, device)

    def _check_windows(self, windows: ArrayWindows, longest: int) -> None:
        features, allowed = self._data.features, self._schedule.batching.longest
        number = int(features.lengths.argmax())
        has = f"{features.name(number)}, has {features.lengths[number]:,} frames"
        if not len(windows):
            raise ValueError(
                f"tail='drop' leaves no window: the longest array, {has}. "
                "Lower window, or use tail='keep'."
            )
        if allowed and longest > allowed:
            raise ValueError(
                f"frame_budget allows {allowed:,} frames in a row, and the longest array, {has}. "
                "Raise frame_budget, or cut the arrays with window=."
            )
        if len(short := np.flatnonzero(windows.counts == 0)):
            warnings.warn(
                f"tail='drop' leaves out {len(short):,} of {len(features.lengths):,} arrays, such "
                f"as {features.name(int(short[0]))}, as they are shorter than one window.",
                stacklevel=5,
            )

    def _findings(self, opened: IndexedArrays) -> Found:
        return Found(Listing(partial(lines.found_arrays, opened.data)), opened.data.features.name)

    def _describe(self, opened: IndexedArrays, plan: EpochPlan) -> Description:
        features = opened.data.features
        frames, padding_share = plan.frames(self._schedule.planner.extents[:, 0])
        values = int(plan.shapes.prod(axis=1).max(initial=0)) * math.prod(features.frame_shape)
        largest = values * (self._dtype or features.dtype).itemsize
        # Batches wait on the CPU, as they are stored. The loop holds one while the next arrives.
        stored_batches = self._runtime.prefetch if opened.device.type == "cpu" else 0
        if self._dtype is not None:
            stored_batches += 1
        return ArrayDescription(
            clips=plan.clips(len(opened.windows)),
            batches=len(plan.steps),
            device=opened.device,
            frames=frames,
            padding_share=padding_share,
            largest_batch_bytes=largest,
            peak_bytes=stored_batches * values * features.dtype.itemsize + 2 * largest,
        )

    def _pipeline(self, opened: IndexedArrays, epoch: RankEpoch) -> ArrayPipeline:
        return ArrayPipeline(opened, epoch, self._runtime, self._stats)

"""The loader of per-frame features."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

import torch

from gpuload._common import checks
from gpuload.arrays import Inputs
from gpuload.arrays.column import Arrays
from gpuload.batch import ArrayBatch
from gpuload.clips.windows import Tail, Windows
from gpuload.loader import state
from gpuload.loader.array.epochs import ArrayEpochs, ArraySettings
from gpuload.loader.base import Loader
from gpuload.loader.devices import parse_device
from gpuload.loader.epochs import Delivery
from gpuload.loader.ranks import parse_ranks
from gpuload.loader.reports import ArrayStats
from gpuload.loader.schedule import Schedule
from gpuload.plan import Batching


class ArrayLoader(Loader):
    """Yields padded :class:`ArrayBatch` objects of per-frame features, one epoch for each loop.

    It batches, shares among ranks and resumes as :class:`VideoLoader` does, with a window in the
    place of a clip. Construction opens no file, and only a batch's own frames are ever copied.

    Args:
        arrays: A list of ``[T, ...]`` arrays, tensors or ``.npy`` paths, or one ``[N, T, ...]``.
        labels: One for each array, which all its windows get: numbers, rows of numbers or
            mappings of names to those. Or a mapping of names to such sequences.
        targets: One for each frame, in any form that ``arrays`` takes, or a mapping of names to
            those. They are cut and padded with the features, and arrive in ``batch.targets``.
        window: The frames in a row. ``None`` makes each array one row.
        step: The frames from one window's start to the next. ``None`` is ``window``.
        tail: For the frames after an array's last whole window: ``"keep"`` them in one more,
            shorter window, ``"drop"`` them, or ``"align"`` one more whole window with the end.
        dtype: Convert the features, on the device. ``None`` keeps them as they are stored.
        batch_size: The most rows in a batch. With no ``frame_budget`` either, a batch has 1.
        frame_budget: The most frames in a batch, ``B x T``, padding included.
        group_by_length: Batch rows of like length together. A shuffled budget always does.
        pad_to_multiple_of: Round ``T`` up to a multiple of this.
        shuffle: Take the windows of all the arrays in a new order each epoch.
        drop_last: Leave out the rows that cannot fill a batch on every rank.
        seed: With the epoch, the only source of randomness.
        device: Where batches arrive. ``None`` is the current CUDA device, or else the CPU.
        num_workers: Reading threads. ``None`` is one for each core; 0 uses the caller's thread.
        prefetch: How many batches are made ahead of the one that the loop holds.
        rank: Which share of each epoch to take. ``None`` asks ``torch.distributed``.
        world_size: How many shares there are. Likewise.
        transform: Called on each batch in the caller's thread. The loop gets its result.
    """

    _new_stats = ArrayStats

    def __init__(
        self,
        arrays: Arrays,
        *,
        labels: Any = None,
        targets: Arrays | Mapping[str, Arrays] | None = None,
        window: int | None = None,
        step: int | None = None,
        tail: Tail = "keep",
        dtype: torch.dtype | None = None,
        batch_size: int | None = None,
        frame_budget: int | None = None,
        group_by_length: bool = False,
        pad_to_multiple_of: int = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        seed: int = 0,
        device: torch.device | str | int | None = None,
        num_workers: int | None = None,
        prefetch: int = 2,
        rank: int | None = None,
        world_size: int | None = None,
        transform: Callable[[ArrayBatch], Any] | None = None,
    ) -> None:
        batching = Batching(
            batch_size, frame_budget, shuffle, drop_last, group_by_length, pad_to_multiple_of
        )
        checks.integer("window", window, minimum=1, optional=True)
        checks.integer("step", step, minimum=1, optional=True)
        if window is None and (step is not None or tail != "keep"):
            raise ValueError("step and tail need a window, such as window=100.")
        if window and window > (batching.longest or window):
            raise ValueError(
                f"window={window} is more than the {batching.longest} frames that frame_budget "
                "allows. Raise frame_budget."
            )
        valid = dtype is None or (isinstance(dtype, torch.dtype) and dtype.is_floating_point)
        checks.require(valid, "dtype", dtype, "a float dtype, such as torch.float32, or None")
        self._settings = ArraySettings(
            Inputs.parse(arrays, labels, targets),
            Windows(int(window), int(step or window), tail) if window else None,
            dtype,
            Delivery(parse_device(device), num_workers, prefetch, transform),
        )
        self._options: dict[str, Any] = {
            "window": window,
            "step": step or window,
            "tail": tail,
            "dtype": dtype,
        }
        self._options |= asdict(batching) | {"seed": seed}
        schedule = Schedule(batching, seed, parse_ranks(rank, world_size))
        super().__init__(schedule, partial(ArrayEpochs, self._settings))

    def _identify(self) -> state.Identity:
        return state.identify_arrays(self._options, self._settings.data)

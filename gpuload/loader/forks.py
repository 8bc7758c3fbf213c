"""A loader that finds itself in another process: a forked child, or a ``DataLoader``'s worker."""

import mmap
import os
import warnings

from torch.utils.data import IterableDataset, get_worker_info

from gpuload.loader.ranks import Ranks

_MARK_BYTES, _MARKS = 8, 512
_warned_marks = mmap.mmap(-1, _MARK_BYTES * _MARKS)
"""Forked workers share this memory, so those of a later epoch know what has been said."""
_warned_processes: set[int] = set()
_parents_work: list[object] = []


def require_same_process(process: int) -> None:
    if process != os.getpid():
        raise RuntimeError(
            f"This iterator was made in process {process} and carried over a fork into process "
            f"{os.getpid()}, which has none of its threads. Carry the loader instead, and call "
            "iter(loader) after the fork."
        )


def leave_untouched(work: object) -> None:
    """Keep what a parent's threads were using. To stop or free it would wait for them for ever."""
    _parents_work.append(work)


class WorkerWarning:
    """Tells, once for a loader, that a ``DataLoader``'s workers each give all its batches."""

    def __init__(self) -> None:
        self._mark = os.urandom(_MARK_BYTES)
        self._process = os.getpid()

    def warn_once(self, loader: str, ranks: Ranks | None) -> None:
        """``ranks`` are those that the loader was given, if any."""
        worker = get_worker_info()
        if worker is None or worker.id != 0 or worker.num_workers == 1:
            return
        if self._process == os.getpid():  # Made in the worker, it may be meant for it alone.
            serves_one_item = not isinstance(worker.dataset, IterableDataset)
            if serves_one_item or (ranks and _is_first_workers_share(ranks, worker.num_workers)):
                return
        start = int.from_bytes(self._mark) % _MARKS * _MARK_BYTES
        slot = slice(start, start + _MARK_BYTES)
        if _warned_marks[slot] == self._mark or os.getpid() in _warned_processes:
            return
        _warned_marks[slot] = self._mark
        _warned_processes.add(os.getpid())
        warnings.warn(
            f"This {loader} is running inside the {worker.num_workers} workers of a DataLoader, "
            "and does not share its clips among them. Each worker yields every clip that it is "
            f"given, so the same clips come {worker.num_workers} times. Loop over the {loader} "
            "itself, which has its own threads, or give the DataLoader num_workers=0.",
            stacklevel=3,
        )


def _is_first_workers_share(ranks: Ranks, workers: int) -> bool:
    """Shares may be numbered process by process, or worker by worker."""
    processes, left_over = divmod(ranks.world_size, workers)
    return not left_over and (ranks.rank % workers == 0 or ranks.rank < processes)

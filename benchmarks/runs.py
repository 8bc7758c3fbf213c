"""One epoch of one contender, in a new process, so that nothing is left over from the last."""

import logging
import multiprocessing
import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import usage
from contenders import Contender

from gpuload import VideoLoader
from gpuload.loader import reports
from gpuload.measure.job import Job

SHORTEST_S = 2.0
"""A quicker epoch is run again."""
_MOST_OVERHEAD = 0.03
_CONTEXT = multiprocessing.get_context("forkserver")
# torchcodec's transforms import torchvision where it is installed, which takes over a second.
_CONTEXT.set_forkserver_preload(
    [
        "gpuload.measure.peer",
        "gpuload.measure.stages",
        "matplotlib.figure",
        "torchvision.transforms.v2",
    ]
)


class Timing(NamedTuple):
    frames_per_s: float
    frames_per_cpu_s: float
    first_batch_s: float | None
    """From before the loader is made, so with its indexing or the start of its workers."""


class Saved(NamedTuple):
    peak_bytes: int
    timing: Timing | None
    """Given if the epoch was so slow that writing and watching it took next to none of its time."""


def timing(contender: Contender, way: str, job: Job, shortest_s: float) -> Timing:
    with ProcessPoolExecutor(1, _CONTEXT) as child:
        return child.submit(_time, contender, way, job, shortest_s).result()


def save_frames(contender: Contender, way: str, job: Job, path: Path) -> Saved:
    """Write an epoch's real frames to a file, and watch its memory."""
    with ProcessPoolExecutor(1, _CONTEXT) as child:
        running = child.submit(_save, contender, way, job, path, os.getpid())
        start_s = time.thread_time()
        peak = usage.peak_memory_bytes(running)
        watching_s = time.thread_time() - start_s
        idle, timed, writing_s = running.result()
    wall_s, cpu_s = job.frames / timed.frames_per_s, job.frames / timed.frames_per_cpu_s
    is_fair = wall_s >= SHORTEST_S and watching_s + writing_s <= _MOST_OVERHEAD * cpu_s
    return Saved(max(peak - idle, 0), timed if is_fair else None)


def _settle(contender: Contender, job: Job) -> None:
    logging.getLogger("gpuload").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    # Every contender gets one core for each worker, however many threads it starts.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: job.options["num_workers"]])
    contender.load_code()


def _time(contender: Contender, way: str, job: Job, shortest_s: float) -> Timing:
    def count(batches: Iterable[Any]) -> None:
        counts = [int(batch[1].sum()) for batch in batches]
        if counts and sum(counts) != job.frames:
            raise RuntimeError(f"it gave {sum(counts)} frames of {job.frames}")

    _settle(contender, job)
    return _epochs(contender, way, job, shortest_s, count)


def _save(
    contender: Contender, way: str, job: Job, path: Path, root: int
) -> tuple[int, Timing, float]:
    """Return the memory before the loader is made, the timing, and the seconds of writing."""
    seconds = {"writing": 0.0}

    def write(batches: Iterable[Any]) -> None:
        for batch in batches:
            with reports.timing(seconds, "writing"):
                for clip, mask in zip(batch[0], batch[1], strict=True):
                    file.write(clip[: int(mask.sum())].contiguous().cpu().numpy().data)

    _settle(contender, job)
    idle = usage.memory_bytes(root)
    with path.open("wb") as file:
        return idle, _epochs(contender, way, job, 0, write), seconds["writing"]


def _epochs(
    contender: Contender,
    way: str,
    job: Job,
    shortest_s: float,
    take: Callable[[Iterable[Any]], None],
) -> Timing:
    first_s: float | None = None

    def one_epoch() -> Iterator[Any]:
        nonlocal first_s
        if isinstance(loader, VideoLoader):
            loader.set_epoch(0)  # This draws the windows and boxes that the peers are given.
        for batch in loader:
            if contender.on_gpu:
                torch.cuda.synchronize()
            first_s = first_s or time.perf_counter() - made
            yield batch

    made, epochs = time.perf_counter(), 0
    loader = contender.ways[way](job)
    cpu_start, start = usage.cpu_s(), time.perf_counter()
    while not epochs or time.perf_counter() - start < shortest_s:
        take(one_epoch())
        epochs += 1
    wall_s, cpu_s = time.perf_counter() - start, usage.cpu_s() - cpu_start
    return Timing(epochs * job.frames / wall_s, epochs * job.frames / cpu_s, first_s)


def worst_difference(job: Job, found: Path, expected: Path) -> float:
    """The largest mean absolute difference of a saved frame, of 255."""
    if found.stat().st_size != expected.stat().st_size:
        return 255.0
    size = 3 * job.rows[0].extent[1] * job.rows[0].extent[2]
    a, b = (np.memmap(path, np.uint8, "r").reshape(-1, size) for path in (found, expected))
    gaps = (np.maximum(x, y) - np.minimum(x, y) for x, y in zip(a, b, strict=True))
    return max(int(gap.sum(dtype=np.uint32)) for gap in gaps) / size

"""One epoch of one contender, in a new process, so that nothing is left over from the last."""

import logging
import multiprocessing
import os
import re
import time
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import torch
from contenders import Contender

from gpuload.measure.job import Job

SHORTEST_S = 2.0
"""A quicker epoch is run again."""
_SAMPLE_S = 0.05
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["gpuload.measure.peer", "gpuload.measure.stages", "matplotlib.figure"]
)


class Timing(NamedTuple):
    frames_per_s: float
    frames_per_cpu_s: float
    first_batch_s: float | None
    """From before the loader is made, so with its indexing or the start of its workers."""


def timing(contender: Contender, way: str, job: Job, shortest_s: float) -> Timing:
    with ProcessPoolExecutor(1, _CONTEXT) as child:
        return child.submit(_time, contender, way, job, shortest_s).result()


def save_frames(contender: Contender, way: str, job: Job, path: Path) -> int:
    """Write an epoch's real frames to a file, untimed. Return the most memory that it took."""
    with ProcessPoolExecutor(1, _CONTEXT) as child:
        saved, peak = child.submit(_save, contender, way, job, path, os.getpid()), 0
        while wait([saved], _SAMPLE_S).not_done:
            peak = max(peak, memory_bytes(os.getpid()))
        return max(peak - saved.result(), 0)


def memory_bytes(root: int) -> int:
    """Of all the descendants of a process, with a shared page counted once, and no file's."""
    total = 0
    for process in psutil.Process(root).children(recursive=True):
        with suppress(OSError):
            text = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
            total += 1024 * sum(map(int, re.findall(r"Pss_(?:Anon|Shmem): +(\d+)", text)))
    return total


def _settle(contender: Contender, job: Job) -> None:
    logging.getLogger("gpuload").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    # Every contender gets one core for each worker, however many threads it starts.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: job.options["num_workers"]])
    contender.load_code()


def _time(contender: Contender, way: str, job: Job, shortest_s: float) -> Timing:
    _settle(contender, job)
    made = time.perf_counter()
    loader, first_s, epochs = contender.ways[way](job), None, 0
    cpu_start, start = _cpu_s(), time.perf_counter()
    while not epochs or time.perf_counter() - start < shortest_s:
        frames = 0
        for batch in loader:
            frames += int(batch[1].sum())
            if contender.on_gpu:
                torch.cuda.synchronize()
            first_s = first_s or time.perf_counter() - made
        if first_s and frames != job.frames:
            raise RuntimeError(f"it gave {frames} frames of {job.frames}")
        epochs += 1
    wall_s, cpu_s, frames = time.perf_counter() - start, _cpu_s() - cpu_start, epochs * job.frames
    return Timing(frames / wall_s, frames / cpu_s, first_s)


def _cpu_s() -> float:
    workers = (child.cpu_times() for child in psutil.Process().children())
    return time.process_time() + sum(times.user + times.system for times in workers)


def _save(contender: Contender, way: str, job: Job, path: Path, root: int) -> int:
    _settle(contender, job)
    idle = memory_bytes(root)
    with path.open("wb") as file:
        for batch in contender.ways[way](job):
            for clip, mask in zip(batch[0], batch[1], strict=True):
                file.write(clip[: int(mask.sum())].contiguous().cpu().numpy().data)
    return idle


def worst_difference(job: Job, found: Path, expected: Path) -> float:
    """The largest mean absolute difference of a saved frame, of 255."""
    if found.stat().st_size != expected.stat().st_size:
        return 255.0
    size = 3 * job.rows[0].extent[1] * job.rows[0].extent[2]
    a, b = (np.memmap(path, np.uint8, "r").reshape(-1, size) for path in (found, expected))
    return max(float(np.abs(x.astype(np.int16) - y).mean()) for x, y in zip(a, b, strict=True))
